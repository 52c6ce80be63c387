"""Asks the harness model for a ticket's team, with its examples as earlier turns of the chat."""

import zicato

# zicato:mutable id="router.instructions" role="the system prompt"
INSTRUCTIONS = "Which team should handle this support ticket?"

# zicato:mutable id="router.examples" examples="pool.csv" format="{text} => {category}" max=12
EXAMPLES = """
"""


def route(ticket: str, ctx: zicato.RunContext) -> str:
    examples = [line.rsplit(" => ", 1) for line in EXAMPLES.strip().splitlines()]
    teams = ", ".join(sorted({team for _, team in examples}))
    system = f"{INSTRUCTIONS}\nThe teams are: {teams}." if teams else INSTRUCTIONS
    history = []
    for text, team in examples:
        history += [{"role": "user", "content": text}, {"role": "assistant", "content": team}]
    return ctx.call_llm(system, ticket, history=history)
