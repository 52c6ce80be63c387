"""A scripted model on loopback that speaks the OpenAI, Anthropic and Gemini protocols."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import warm_start

HANG_UP = object()


class Calls(dict):
    """A reply that calls tools: each name with its arguments."""


def error(status, kind="error", message="scripted", **headers):
    return (
        status,
        {"type": "error", "error": {"type": kind, "code": kind, "message": message}},
        headers,
    )


def refusal(provider):
    """Return the reply of a model that declines to answer."""
    if provider == "anthropic":
        return 200, _anthropic("", ()) | {"model": "tiny", "stop_reason": "refusal"}, {}
    reply = _openai(None, ()) | {"model": "tiny"}
    reply["choices"][0]["message"]["refusal"] = "I cannot help with that."
    return 200, reply, {}


class ModelServer(ThreadingHTTPServer):
    """`reply(system, user, number)` gives text, `Calls`, an `error(...)` or `HANG_UP`."""

    request_queue_size = 64  # for 32 runs that connect at once

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.lock = [], threading.Lock()
        self.keys = set()
        self.proxied = []  # what was asked of it as a proxy, and refused
        self.reply = lambda system, user, number: "yes"
        self.usage = None  # or a function of the request, which gives the reply's usage
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def spec(self, provider="openai", model="tiny"):
        """Return the setting that has zicato call this server through the provider's SDK."""
        warm_start.preload_sdks()
        return f"{provider}:{model}@{self.url}{'/v1' if provider == 'openai' else ''}"

    def handle_error(self, request, client_address):
        """Runs that are killed hang up at any moment."""


class _Handler(BaseHTTPRequestHandler):
    def parse_request(self):
        if (parsed := super().parse_request()) and not self.path.startswith("/"):
            self.server.proxied.append(self.path)
            self.send_error(403)
            return False
        return parsed

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(body)
            self.server.keys.add(self.headers["Authorization"])
            number = len(self.server.requests)
        reply = self.server.reply(*_system_and_user(body), number)
        if reply is HANG_UP:
            return
        status, payload, headers = (
            reply if isinstance(reply, tuple) else (200, self._wrap(body, reply, number), {})
        )
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def _wrap(self, body, reply, number):
        text, calls = ("", reply.items()) if isinstance(reply, Calls) else (reply, ())
        if self.path.endswith(":generateContent"):
            return _gemini(text, calls)
        forms = {"messages": _anthropic, "responses": _openai_responses}
        form = forms.get(self.path.rpartition("/")[2], _openai)
        usage = {"usage": self.server.usage(body)} if self.server.usage else {}
        model = body.get("model", "tiny")
        return {"id": f"reply-{number}", "model": model, **form(text, calls), **usage}

    def log_message(self, *_):
        pass


def _system_and_user(body):
    if "contents" in body:
        texts = [part["text"] for c in body["contents"] for part in c["parts"] if "text" in part]
        return body["systemInstruction"]["parts"][0]["text"], texts[-1]
    said = {item.get("role"): item.get("content") for item in body.get("messages") or body["input"]}
    return body.get("system") or body.get("instructions") or said.get("system", ""), said["user"]


def _anthropic(text, calls):
    uses = [{"type": "tool_use", "id": n, "name": n, "input": given} for n, given in calls]
    return {
        "role": "assistant",
        "content": uses or [{"type": "text", "text": text}],
        "usage": {"input_tokens": 70, "output_tokens": 30},
    }


def _openai(text, calls):
    message = {"role": "assistant", "content": text}
    for name, given in calls:
        function = {"name": name, "arguments": json.dumps(given)}
        message.setdefault("tool_calls", []).append(
            {"id": name, "type": "function", "function": function}
        )
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100}
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


def _openai_responses(text, calls):
    uses = [
        {
            "type": "function_call",
            "call_id": uuid.uuid4().hex,
            "name": n,
            "arguments": json.dumps(given),
        }
        for n, given in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    usage = {
        "input_tokens": 70,
        "output_tokens": 30,
        "total_tokens": 100,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    output = uses or [message | {"content": content}]
    return {"object": "response", "status": "completed", "output": output, "usage": usage}


def _gemini(text, calls):
    uses = [{"functionCall": {"name": name, "args": given}} for name, given in calls]
    content = {"role": "model", "parts": uses or [{"text": text}]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 70, "candidatesTokenCount": 30},
    }
