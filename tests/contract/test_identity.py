"""The contract hash changes with every real change, and with nothing else."""

import json

from hypothesis import given
from hypothesis import strategies as st
from lab import entry

from zicato._util.hashing import digest
from zicato.contract import identity
from zicato.contract.loading import Texts, load_contract
from zicato.contract.proposer import load_proposer
from zicato.contract.settings import Project, Settings

BOARD = [entry("a", "x", tags=["t", "u"], weight=0.3), entry("b", "y"), {"id": "c", "input": "é"}]


def contract_hash(root, board=BOARD, brief="Be kind.", scoring=None, trees=("a", "b")):
    project = Project(root, Settings(entrypoint="a:b", mutable_trees=list(trees)))
    texts = Texts("\n".join(map(json.dumps, board)), brief, json.dumps(scoring or {}))
    return digest(
        identity.components(project, load_contract(project, texts, None), load_proposer(project))
    )


def test_pinned_hashes(tmp_path):
    """A change here would roll every user's epoch."""
    scoring = {
        "promote_margin": 0.05,
        "tournament": {"structure": "swiss", "params": {"rounds_n": 2}},
    }
    assert (
        contract_hash(tmp_path)
        == "606c1d98ee9e2a254ab266736006e8304a4ed768da251d29717dd8d491a93d0d"
    )
    assert (
        contract_hash(tmp_path, scoring=scoring)
        == "b3816e04b134d9662d23f749a10a22cacb04c549d5d7b50261bdb26cd3355202"
    )


@given(st.permutations(BOARD), st.permutations(["a", "./b/"]), st.sampled_from(["", " ", "\n\n"]))
def test_order_and_white_space_change_no_hash(tmp_path_factory, board, trees, padding):
    root = tmp_path_factory.getbasetemp()
    board = [dict(reversed(item.items())) for item in board]
    assert contract_hash(root, board, "Be kind." + padding, None, trees) == contract_hash(root)


def test_spelling_out_a_default_or_float_noise_changes_no_hash(tmp_path):
    first = entry("a", "x", tags=["u", "t"], weight=0.1 + 0.2, budget_s=120.0, kind="equals")
    scoring = {
        "promote_margin": 0.010000000000000002,
        "severity_weights": {"info": 1},
        "drift_weight": 1.0,
        "holdout_margin": None,
        "experimental": {"x": 1},
        "pass_transform": {"op": "linear"},
        "drift_kind_aggregation": {"x": {"op": "linear"}},
        "per_kind_weights": {"x": 1},
        "namespace_monotonicity": {"cost:": False},
        "overfitting": {"max_generations_per_contract": 0},
        "tournament": {"params": {"replicates": 1, "promote_confidence_threshold": None}},
    }
    first["expectation"]["reads"] = "final_output"
    board = [{"board_meta": True}, first, *BOARD[1:]]
    assert contract_hash(tmp_path, board, scoring=scoring) == contract_hash(tmp_path)


def test_every_real_change_has_its_own_hash(tmp_path):
    boards = [
        [*BOARD[:2], {"id": "c", "input": "é", **change}]
        for change in (
            {"input": ""},
            {"id": "d"},
            {"weight": 2},
            {"context": {"a": None}},
            {"tags": ["x"]},
            {"budget_s": 1},
        )
    ]
    boards += [BOARD, BOARD[:2], [{"board_meta": True, "disable_drift": ["x"]}, *BOARD]]
    scorings = [
        {"promote_margin": 0.0100001},
        {"per_kind_weights": {"x": 0}},
        {"namespace_weights": {"cost:": 0}},
        {"overfitting": {"ladder": {"threshold": 0}}},
        {"namespace_monotonicity": {"schema:": False}},
        {"pass_transform": {"op": "log1p"}},
    ]
    hashes = [contract_hash(tmp_path, board) for board in boards]
    hashes += [contract_hash(tmp_path, scoring=scoring) for scoring in scorings]
    hashes += [contract_hash(tmp_path, brief="Be"), contract_hash(tmp_path, trees=["a"])]
    assert len(set(hashes)) == len(hashes)
