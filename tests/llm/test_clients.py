"""The errors of real client libraries, against a server on loopback."""

import asyncio
import json
import urllib.request

import pytest
from lab import AGENT
from model_server import HANG_UP, ModelServer

from zicato.llm.outages import as_outage

pytestmark = pytest.mark.recipes

BODY = {"messages": [{"role": "user", "content": "hi"}]}
AWS_NAMES = {429: "ThrottlingException", 403: "ExpiredTokenException", 400: "ValidationException"}
BOTO3 = """
import boto3, botocore.config

def converse(url):
    client = boto3.client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}])
"""


@pytest.fixture
def server(monkeypatch):
    """Without `lab`, whose pytester would forget half of each library between two tests."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ModelServer() as running:
        yield running
        running.shutdown()


def with_boto3(url):
    exec(BOTO3, names := {})
    names["converse"](url)


def with_httpx(url):
    import httpx

    httpx.post(url, json=BODY).raise_for_status()


def with_requests(url):
    import requests

    requests.post(url, json=BODY).raise_for_status()


def with_aiohttp(url):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=BODY) as response:
            response.raise_for_status()

    asyncio.run(post())


def with_urllib(url):
    urllib.request.urlopen(url, json.dumps(BODY).encode())


def with_ollama(url):
    import ollama

    ollama.Client(host=url).chat(model="m", **BODY)


def with_groq(url):
    import groq

    groq.Groq(base_url=url, api_key="dummy", max_retries=0).chat.completions.create(
        model="m", **BODY
    )


def refusal(status):
    headers = {"x-amzn-ErrorType": AWS_NAMES.get(status, "ServiceUnavailableException")}
    return status, {"message": "scripted", "error": "scripted"}, headers


@pytest.mark.parametrize("call", [v for k, v in dict(vars()).items() if k.startswith("with_")])
def test_outages_are_told_from_bad_requests(server, call):
    def retry(reply):
        server.reply = lambda *_: reply
        with pytest.raises(Exception) as caught:  # noqa: PT011  # each has its own
            call(server.url)
        outage = as_outage(caught.value)
        return outage and outage.retry

    replies = [refusal(429), refusal(503), HANG_UP, refusal(403), refusal(400)]
    assert list(map(retry, replies)) == [True, True, True, False, None]
    assert len(server.requests) == len(replies)


def test_the_gate_gives_no_verdict_while_bedrock_throttles(lab, server):
    lab.agent(BOTO3 + AGENT.replace("    return", f"    converse({server.url!r})\n    return"))
    lab.configure(outage_patience_seconds=0.3)
    lab.commit()
    lab.agent(lab.read("agent/core.py").replace("LEVEL = 1", "LEVEL = 0"))
    server.reply = lambda system, user, number: refusal(429) if number > 3 else (200, {}, {})
    assert "ThrottlingException" in lab.job("--zicato-gate=HEAD", status=2).data["stopped"]
