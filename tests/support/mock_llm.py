"""A mock model server on loopback, whose responses come from a function."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

MODEL = "mock-2026-01"


def build_openai_response(text, finish_reason="stop", headers=None, **fields):
    """Return `(status, headers, body)`. `tool_calls` and `refusal` go in the message, other `fields` in the body."""
    message = {name: fields.pop(name) for name in ("tool_calls", "refusal") if name in fields}
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}
    usage = {"prompt_tokens": 20, "completion_tokens": 10}
    body = {"object": "chat.completion", "model": MODEL, "choices": [choice], "usage": usage}
    return 200, headers or {}, body | fields


def build_anthropic_response(text, **fields):
    """Return `(status, headers, body)`. `fields` override those of the body."""
    body = {"type": "message", "role": "assistant", "model": MODEL, "content": [{"type": "text", "text": text}]}
    return 200, {}, body | {"stop_reason": "end_turn", "usage": {"input_tokens": 20, "output_tokens": 10}} | fields


class MockModelHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        raw_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            request = json.loads(raw_body)
        except ValueError:
            request = raw_body.decode()
        self.server.requests.append(request)
        self.server.calls.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers))
        response = self.server.answer(request)
        if response is None:
            self.close_connection = True
        elif isinstance(response, str):
            self.respond(
                *(build_anthropic_response if self.path.endswith("/messages") else build_openai_response)(response)
            )
        else:
            self.respond(*response)

    do_GET = do_PUT = do_POST

    def respond(self, status, headers, body):
        is_json = not isinstance(body, str | bytes)
        payload = json.dumps(body) if is_json else body
        payload = payload.encode() if isinstance(payload, str) else payload
        default_headers = {
            "Content-Type": "application/json" if is_json else "text/plain",
            "Content-Length": len(payload),
        }
        self.send_response_only(status)
        for name, value in (default_headers | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)


class MockModelServer(ThreadingHTTPServer):
    """`requests` holds the decoded bodies, and `calls` the method, path and headers of each."""

    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), MockModelHandler)
        self.answer, self.requests, self.calls = answer, [], []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.origin}
        self.env |= {"OPENAI_API_KEY": "key-for-the-mock", "ANTHROPIC_API_KEY": "key-for-the-mock"}

    def handle_error(self, request, client_address):
        """Tests kill clients in the middle of a request."""


@contextmanager
def serve_model(answer):
    """Serve `answer(request)`: a reply text, a `(status, headers, body)` tuple, or None to close the connection."""
    with MockModelServer(answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
