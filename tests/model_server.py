"""A scripted model on loopback that speaks the OpenAI and Anthropic protocols."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()


class Calls(dict):
    """A reply that calls tools: each name with its arguments."""


def error(status, kind="error", message="scripted", **headers):
    return (
        status,
        {"type": "error", "error": {"type": kind, "code": kind, "message": message}},
        headers,
    )


class ModelServer(ThreadingHTTPServer):
    """`reply(system, user, number)` gives text, `Calls`, an `error(...)` or `HANG_UP`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.lock = [], threading.Lock()
        self.reply = lambda system, user, number: "yes"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def spec(self, provider="openai"):
        return f"{provider}:tiny@{self.url}{'/v1' if provider == 'openai' else ''}"

    def handle_error(self, request, client_address):
        """Runs that are killed hang up at any moment."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(body)
            number = len(self.server.requests)
        said = {message["role"]: message["content"] for message in body["messages"]}
        reply = self.server.reply(
            body.get("system") or said.get("system", ""), said["user"], number
        )
        if reply is HANG_UP:
            return
        status, payload, headers = (
            reply if isinstance(reply, tuple) else (200, self._wrap(reply), {})
        )
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def _wrap(self, reply):
        text, calls = ("", reply.items()) if isinstance(reply, Calls) else (reply, ())
        if self.path.endswith("/messages"):
            uses = [{"type": "tool_use", "id": n, "name": n, "input": given} for n, given in calls]
            return {
                "role": "assistant",
                "content": uses or [{"type": "text", "text": text}],
                "usage": {"input_tokens": 70, "output_tokens": 30},
            }
        message = {"role": "assistant", "content": text}
        for name, given in calls:
            function = {"name": name, "arguments": json.dumps(given)}
            message.setdefault("tool_calls", []).append(
                {"id": name, "type": "function", "function": function}
            )
        usage = {"prompt_tokens": 70, "completion_tokens": 30}
        return {"choices": [{"message": message}], "usage": usage}

    def log_message(self, *_):
        pass
