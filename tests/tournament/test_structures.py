"""What every structure must do, then what each does in particular."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import AGENT, NO_HOLDOUT, OPEN_AGENT, entry, questions
from simulator import World, shifted

from zicato.scoring.loss import Loss
from zicato.tournament.cost.round import round_cost
from zicato.tournament.cost.simulation import SimulatedChallengers, SimulatedEvaluator
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import play_round
from zicato.tournament.structures import STRUCTURES

EVERY = pytest.mark.parametrize("structure", STRUCTURES)
DUELS = {"gauntlet", "climb_if_capped"}  # which field one challenger, if there is no cap
FIELDS = pytest.mark.parametrize("structure", sorted(STRUCTURES.keys() - DUELS))


def contract(structure, size, **params):
    params = {"field_size": 1 if structure == "gauntlet" else size, **params}
    params |= {"stages": 2} if structure == "climb" else {}
    return {"tournament": {"structure": structure, "params": params}}


def play(structure, losses, entries=12, **params):
    """Challenger vN has the loss `losses[N - 1]`, or its slot is skipped. The champion has 5."""
    by_name = {"v0": 5} | {f"v{n}": loss for n, loss in enumerate(losses, 1)}
    config = World(0, NO_HOLDOUT | contract(structure, len(losses), **params), entries).config()
    evaluator = SimulatedEvaluator(
        ReplicateAllocator(Draws(), 0),
        lambda key: Loss(1.0, channels={"drift:": by_name[key.generation]}),
    )
    source = SimulatedChallengers(create=lambda name, _: by_name.get(name) is not None)
    return play_round(config, evaluator, source), evaluator


@EVERY
@given(st.lists(st.none() | st.integers(0, 9), min_size=1, max_size=9), st.integers(1, 30))
@settings(max_examples=40)
def test_the_best_is_crowned_if_and_only_if_it_beats_the_champion(structure, losses, entries):
    losses = losses[:1] if structure in DUELS else losses
    played, _ = play(structure, losses, entries)
    born = {f"v{n}": loss for n, loss in enumerate(losses, 1) if loss is not None}
    assert sorted(played.standings) == sorted(born)
    best = min(born, key=born.get, default=None)  # the earliest of equals
    promoted = played.finalist if played.verdict and played.verdict.decision == "promoted" else None
    assert promoted == (best if best and born[best] < 5 else None)


@FIELDS
def test_the_final_uses_no_run_that_chose_the_finalist(structure):
    played, _ = play(structure, [4, 3, 6, 2, 7])
    final = {pair.replicate for pair in played.final.train.all}
    assert final.isdisjoint(key.replicate for key in played.field.asked)
    assert played.verdict.challenger.entries == 12


@pytest.mark.parametrize("structure", sorted(STRUCTURES.keys() - {"climb"}))
def test_a_field_of_one_is_a_gauntlet(structure):
    assert play(structure, [3], replicates=1)[1].losses == play("gauntlet", [3])[1].losses


GATES = [
    {},
    {"sequential_gate": {"enabled": True, "max_sweeps": 3}},
    {
        "sequential_gate": {"enabled": True, "max_sweeps": 5},
        "pass_rate_monotonicity_scope": "aggregate",
    },
    {"sequential_gate": {"enabled": True}, "overfitting": {"random_baseline_every_n": 1}},
    {"promote_confidence_threshold": 0.9, "promote_confidence_replicates": 8},
    {"board_kind": "sample"},
    {"board_kind": "sample", "sequential_gate": {"max_sweeps": 2}},
]


@EVERY
@given(
    st.integers(0, 999),
    st.integers(1, 5),
    st.integers(3, 14),
    st.sampled_from(GATES),
    st.sampled_from([-20, 0, 20]),
)
@settings(max_examples=20)
def test_runs_lie_within_the_estimate(structure, seed, size, entries, gate, points):
    params = gate if "promote_confidence_threshold" in gate else {}
    scoring = ({} if params else gate) | contract(structure, size, **params)
    world = World(seed, scoring, entries, lambda logits, _: shifted(logits, points))
    cost = round_cost(world.config(), ReplicateAllocator(Draws(), 0))
    world.play()
    assert cost.min_runs <= world.runs <= cost.max_runs
    assert sum(term.max_runs for term in cost.breakdown) == cost.max_runs


@pytest.mark.parametrize(
    ("scoring", "least", "most"),
    [
        # 7 train entries and 3 held out. Every round begins with the champion's 7.
        ({}, 14, 14 + 6),
        (contract("swiss", 4), 7 + 4 * 14 + 28, 7 + 4 * 14 + 28 + 12),
        (contract("racing", 4), 7 + (4 * 2 + 2 * 2) + 14, 7 + 12 + 14 + 6),
        (contract("gauntlet", 1, promote_confidence_threshold=0.9), 7 + 6 * 14, 7 + 32 * 14 + 6),
        # Sweeps, a steady duel's two repeats, and the entry guard's sixteen re-runs.
        ({"sequential_gate": {"enabled": True}}, 7 + 14, 7 + (32 + 2 + 16) * 14 + (8 + 2 + 16) * 6),
    ],
)
def test_costs_worked_out_on_paper(scoring, least, most):
    cost = round_cost(World(0, scoring, 10).config(), ReplicateAllocator(Draws(), 0))
    assert (cost.min_runs, cost.max_runs) == (least, most)


@pytest.mark.parametrize("size", [4, 5, 8])
def test_swiss_avoids_rematches_and_second_byes(size):
    matches = play("swiss", list(range(size)), rounds_n=3)[0].field.matches
    assert len({frozenset(match.scalars) for match in matches}) == len(matches) == 3 * (size // 2)
    assert min(Counter(name for match in matches for name in match.scalars).values()) >= 2


@given(st.permutations(range(7)), st.integers(2, 7))
def test_double_elimination_takes_two_losses_and_finds_the_runner_up(order, size):
    played, _ = play("double_elim", order[:size])
    defeats = Counter(n for m in played.field.matches for n in m.scalars if n not in m.winners)
    assert defeats == dict.fromkeys(played.standings[1:], 2)
    assert order[int(played.standings[1][1:]) - 1] == sorted(order[:size])[1]


def test_racing_slices_are_nested_and_then_add_replicates():
    played, _ = play("racing", list(range(16)), entries=10, board_fraction=0.25)
    assert [(len(m.scalars), m.entries) for m in played.field.matches] == [
        (16, 3),
        (8, 6),
        (4, 10),
        (2, 10),
    ]
    runs = Counter(key.generation for key in played.field.asked)
    assert [runs[name] for name in ("v16", "v8", "v4", "v2")] == [3, 6, 10, 20]


def test_racing_params():
    played, _ = play("racing", list(range(9)), eta=3, rung0_board_size=1, board_ids=["1", "2"])
    assert [(len(m.scalars), m.entries) for m in played.field.matches] == [(9, 1), (3, 2)]
    assert {key.entry for key in played.field.asked if key.generation != "v0"} == {"1", "2"}


def test_climb_builds_on_its_leader_and_crowns_once():
    world = World(1, NO_HOLDOUT | contract("climb", 8), 40, lambda logits, _: shifted(logits, 15))
    played = world.play()
    assert world.true_gain() == pytest.approx(0.30)
    assert [len(match.scalars) for match in played.field.matches] == [8, 4, 2, 2] * 2


def test_climb_fits_its_stages_and_final_to_a_cap():
    scoring = NO_HOLDOUT | {
        "sequential_gate": {"enabled": True},
        "tournament": {"structure": "climb"},
    }
    world = World(1, scoring, 40, lambda logits, _: logits + 0.2)
    assert world.evolve(4000)
    assert len(world.logits) > 6 * 8 + 2
    assert world.gain(sweeps=3).estimate == pytest.approx(world.true_gain(), abs=0.1)
    assert world.true_gain() > 0.1
    assert world.runs <= 4000


def test_a_structure_cannot_reach_the_holdout_or_crown_a_stranger():
    config = World(0, {}, 10).config()
    for move in (lambda f: f.scalars(["v0"], config.split.holdout), lambda f: ["v9"]):
        rogue = type("Rogue", (), {"play": lambda self, field, move=move: move(field)})
        evaluator = SimulatedEvaluator(ReplicateAllocator(Draws(), 0), lambda key: Loss(1.0))
        with pytest.raises(ValueError, match=r"train entries only|did not fork"):
            play_round(replace(config, structure=rogue), evaluator, SimulatedChallengers())


@EVERY
@pytest.mark.slow
def test_through_pytest_with_a_skipped_slot(lab, structure):
    lab.board(*questions(6))
    lab.scoring(**contract(structure, 4))
    lab.propose({"level": 6}, {"level": 0}, {"level": 99}, {"level": 3}, step="request.slot")
    result = lab.evolve()
    assert (result.challengers[0]["id"], result.decisions[0]) == ("v1", "promoted")
    assert lab.outcome("v1")["final_rank"] == 1
    if structure not in DUELS:
        assert result.reasons[1].startswith("not the finalist")
        assert lab.outcome("v2")["match_record"][0] in result.data["rounds"][0]["matches"]
        assert "standings: v1, " in result.text


@pytest.mark.parametrize("structure", ["gauntlet", "racing", "swiss"])
@pytest.mark.slow
def test_cost_holds_through_pytest(lab, structure):
    lab.agent(AGENT.replace("max=9", "max=9.5"))
    lab.board(*questions(6))
    lab.scoring(
        **contract(structure, 3), sequential_gate={"enabled": structure in ("gauntlet", "racing")}
    )
    for _ in range(2):
        said = lab.cli_json("cost")
        result = lab.evolve()
        runs = result.data["runs"]
        assert said["min_runs"] <= runs["executed"] - runs["for_gain"] <= said["max_runs"]
        assert runs["for_gain"] in (0, said["gain_runs"])
        assert f"the next round costs {said['min_runs']:,}" in result.text


@pytest.mark.slow
def test_another_package_adds_a_structure(lab):
    lab.write(
        "conftest.py",
        """
        class Glance:
            def play(self, field):
                entries = field.entries[: field.params["look_at"]]
                return field.rank(field.scalars(field.fork(), entries), "glance")

        def pytest_zicato_structures():
            return {"glance": Glance}
        """,
    )
    lab.scoring(tournament={"structure": "glance", "params": {"field_size": 2, "look_at": 3}})
    lab.propose({"level": 0}, {"level": 4}, step="request.slot")
    cost = lab.cli_json("cost")
    assert (cost["min_runs"], cost["max_runs"], cost["gain_runs"]) == (4 + 6 + 8, 18, 24)
    assert [term["term"] for term in cost["breakdown"]] == ["champion", "selection", "final_duel"]
    assert "the next round" in lab.cli("cost").stdout
    assert lab.evolve().data["champion"] == "v2"


@pytest.mark.slow
def test_time_budgets_leave_units_unlaunched_and_unscored(lab):
    lab.agent(AGENT.replace("    return", "    __import__('time').sleep(0.05)\n    return"))
    lab.board(*questions(8))
    params = {
        "board_fraction": 1,
        "matchup_budget_seconds": 0.12,
        "final_rung_budget_seconds": 0.22,
    }
    lab.scoring(**NO_HOLDOUT, **contract("racing", 2, **params))
    lab.propose({"level": 0}, {"level": 8}, step="request.slot")
    result = lab.evolve()
    assert result.data["rounds"][0]["matches"][0]["entries"] <= 2
    assert result.decisions == ["deferred", "rejected"]
    assert "the time budget was spent" in result.reasons[0]
    assert len(lab.stored_runs()) == result.data["runs"]["executed"] <= 8 + 5 + 5


@pytest.mark.parametrize("structure", ["swiss", "racing", "climb"])
@pytest.mark.slow
def test_a_challenger_that_breaks_a_grader_blinds_nobody_else(lab, structure):
    lab.agent(OPEN_AGENT)
    lab.write("checks.py", "def ok(run): return {'yes': True, 'no': False}[run.final_output]")
    lab.board(*questions(4, expected="checks:ok", kind="predicate"))
    lab.scoring(**contract(structure, 3))
    lab.propose(
        *({"body": f"def answer(m, c): return {w!r}"} for w in ("?", "no", "yes")),
        step="request.slot",
    )
    decisions = {c["id"]: (c["decision"], c["scalar"]) for c in lab.evolve().challengers}
    assert decisions == {"v1": ("deferred", None), "v2": ("rejected", 1), "v3": ("promoted", 0)}


def test_a_rung_always_has_something_to_rank_on(lab):
    lab.scoring(**contract("racing", 3, matchup_budget_seconds=1e-9, final_rung_budget_seconds=99))
    lab.board(*questions(4)[1:])
    lab.propose({"level": 0}, {"level": 0.5}, {"level": 4}, step="request.slot")
    assert lab.evolve().data["champion"] == "v3"


@pytest.mark.slow
def test_a_resumed_climb_keeps_its_stages_where_the_proposer_ran_dry(lab):
    switches = "".join(f'# zicato:mutable id="s{n}" min=0 max=1\nS{n} = 0\n' for n in range(5))
    lab.agent(switches + "def answer(m): return 'yes' if globals()['S' + m] else 'no'")
    lab.board(*(entry(f"q{n}") for n in range(5)))
    lab.scoring(**contract("climb", 32, slice_size=1))
    whole = lab.evolve().data["rounds"][0]["matches"]
    final = lab.record("rounds/0.json")["replicates"]["crown/final/train/0"]["number"]
    shutil.rmtree(lab.root / ".zicato")
    lab.write(
        "conftest.py",
        f"""
        import pytest

        def pytest_runtest_setup(item):
            if item.name.endswith("-r{final}]"):
                pytest.skip()
        """,
    )
    lab.evolve(status=2)
    lab.write("conftest.py", "")
    assert lab.evolve().data["rounds"][0]["matches"] == whole


@pytest.mark.slow
def test_the_estimate_covers_a_capped_climb_and_a_resumed_round(lab):
    scoring = {"overfitting": {"random_baseline_every_n": 1}, **contract("climb", 1)}
    for seed in range(10):
        world = World(seed, scoring, 12, lambda logits, rng: logits + rng.normal())
        cost = round_cost(world.config(600, 48), ReplicateAllocator(Draws(), 0))
        world.play(600, 48)
        assert cost.min_runs <= world.runs <= cost.max_runs
    lab.evolve("--zicato-max-runs=7")
    assert "too low" not in lab.evolve("--zicato-max-runs=1").text
