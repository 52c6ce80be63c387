"""Sends a ticket to the team whose examples it most resembles."""

import math
import re
from collections import Counter

# zicato:mutable id="router.examples" examples="pool.csv" format="{text} => {category}" max=40
EXAMPLES = """
I was charged twice for my subscription => billing
"""

# zicato:mutable id="router.features" enum="words,stems,trigrams"
FEATURES = "words"

# zicato:mutable id="router.neighbours" min=1 max=7
NEIGHBOURS = 1

# How much more a rare word counts than a common one.
# zicato:mutable id="router.rarity" min=0 max=3
RARITY = 1.0

# zicato:mutable id="router.fallback"
FALLBACK = "triage"


def route(ticket: str) -> str:
    examples = [line.rsplit(" => ", 1) for line in EXAMPLES.strip().splitlines()]
    features = [_features(text) for text, _ in examples]
    spread = Counter(feature for found in features for feature in found)
    weight = {name: math.log(1 + len(examples) / n) ** RARITY for name, n in spread.items()}

    asked = _features(ticket)
    likeness = [
        sum(weight[name] ** 2 for name in sorted(asked & found))
        / math.sqrt(sum(weight[name] ** 2 for name in sorted(found)) or 1)
        for found in features
    ]
    votes: dict[str, float] = {}
    for index in sorted(range(len(examples)), key=lambda i: -likeness[i])[:NEIGHBOURS]:
        if likeness[index] > 0:
            team = examples[index][1]
            votes[team] = votes.get(team, 0.0) + likeness[index]
    return max(votes, key=lambda team: votes[team], default=FALLBACK)


def _features(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    if FEATURES == "stems":
        return {word[:5] for word in words}
    if FEATURES == "trigrams":
        return {f" {word} "[i : i + 3] for word in words for i in range(len(word))}
    return set(words)
