"""The price of one call. The expected figures are worked out from the published prices."""

import subprocess
import sys

import pytest

from zicato.contract.prices import Price
from zicato.llm.prices import PriceList
from zicato.llm.usage import ModelCall
from zicato.report.money import dollars

M = 1_000_000
OWN = PriceList(
    {
        "Mine": Price(input=2, output=10),
        "cached": Price(input=2, output=10, cached_input=1, cache_write=3, cache_write_1h=5),
        "gpt-5-mini": Price(input=0, output=0),
    }
)
CACHED = {"cache_read": 100, "cache_write": 300, "cache_write_1h": 200}


@pytest.mark.parametrize(
    ("name", "call", "millionths"),
    [
        ("gpt-5-nano", {}, 50 + 40),
        ("GPT-5-nano-2025-08-07", {}, 50 + 40),
        ("openai/gpt-5-nano", {}, 50 + 40),
        ("openai:gpt-5-nano", {}, 50 + 40),
        ("anthropic:mine", {}, 2000 + 1000),
        ("gpt-5-nano", {"provider": "unheard-of", "url": "http://127.0.0.1:1/v1"}, 50 + 40),
        ("claude-haiku-4-5", {"provider": "openai"}, 1000 + 500),
        ("claude-haiku-4-5", CACHED, 600 + 10 + 125 + 400 + 500),
        ("claude-haiku-4-5", {"cache_read": 5000}, 1000 + 500 + 500),
        ("claude-sonnet-4-5", {"input": 200_000}, 200_000 * 3 + 1500),
        ("claude-sonnet-4-5", {"input": 200_001}, 200_001 * 6 + 2250),
        ("llama-3.1-8b-instant", {"provider": "openai", "url": "https://api.groq.com/v1"}, 50 + 8),
        ("mine", CACHED, 2000 + 1000),
        ("mine", {"tokens_are": "estimated"}, 2000 + 1000),
        ("cached", CACHED, 1200 + 100 + 300 + 1000 + 1000),
        ("gpt-5-mini", {}, 0),
        ("unheard-of", {"usd": 2.0}, 2 * M),
    ],
)
def test_a_call_has_a_price(name, call, millionths):
    call = ModelCall(1000, 100, names=[name])._replace(**call)
    assert OWN.usd(call) == pytest.approx(millionths / M, abs=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        ModelCall(1000, 100),
        ModelCall(1000, 100, names=["unheard-of"], provider="openai"),
        ModelCall(1000, 100, names=["llama-3.1-8b-instant"], url="http://127.0.0.1:1/v1"),
        ModelCall(1000, 100, names=["gemma-3"], provider="google"),  # listed, but with no price
        ModelCall(1000, 100, names=["gpt-5-nano"], tokens_are="estimated"),
        ModelCall(names=["mine"], tokens_are="missing"),
    ],
)
def test_an_unknown_price_is_never_zero(call):
    assert OWN.usd(call) is None


def test_amounts_keep_the_digits_that_matter():
    amounts = [None, 0, 0.00004, 0.0412, 0.0996, 3.2, 99.999, 1200.4]
    shown = ["unknown", "$0", "$0.00004", "$0.041", "$0.10", "$3.20", "$100", "$1,200"]
    assert list(map(dollars, amounts)) == shown


@pytest.mark.slow
@pytest.mark.cold_start
def test_the_library_is_imported_only_for_a_list_price(lab):
    lab.agent(
        """
        import sys

        def answer(message, ctx):
            ctx.usage(1, 1, model=ctx.context["model"])
            return "no" if "genai_prices" in sys.modules else "yes"
        """
    )
    lab.write(
        "conftest.py",
        "import sys\ndef pytest_unconfigure(): print('imported:', 'genai_prices' in sys.modules)",
    )
    lab.configure(prices={"mine": {"input": 1, "output": 1}})
    for model, imported in (None, False), ("mine", False), ("gpt-5-nano", True):
        lab.board(
            {
                "id": "q",
                "input": "",
                "context": {"model": model},
                "expectation": {"kind": "equals", "spec": "yes"},
            }
        )
        done = subprocess.run([sys.executable, "-m", "pytest", "board.jsonl"], capture_output=True)
        assert (done.returncode, f"imported: {imported}" in done.stdout.decode()) == (0, True)
