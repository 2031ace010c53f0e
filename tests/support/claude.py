"""A local server that speaks Anthropic's streaming Messages API from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-ant-test-0123456789-never-stored"


def text_answer(answer, stop="end_turn"):
    """An answer in text. With no `stop`, the stream is cut off."""
    return [{"type": "text", "text": answer if isinstance(answer, str) else json.dumps(answer)}], stop


def tool_call(name, **arguments):
    """An answer that calls a tool."""
    return [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}], "tool_use"


class ScriptedClaude(ThreadingHTTPServer):
    """`script` is a list of answers, or a function of the request. An answer that is a number is an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        script = self.server.script
        answer = script(request) if callable(script) else script.pop(0)
        if isinstance(answer, int):
            self.begin_response(answer, "application/json")
            error = {"type": "api_error", "message": f"failed for the key {self.headers['x-api-key']}"}
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
        else:
            self.begin_response(200, "text/event-stream")
            self.stream(request["model"], *answer)

    def begin_response(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("retry-after-ms", "1")
        self.end_headers()

    def stream(self, model, blocks, stop):
        usage = {"input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 0}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
        self.event("message_start", message=message)
        for index, block in enumerate(blocks):
            if block["type"] == "text":
                start = block | {"text": ""}
                delta = {"type": "text_delta", "text": block["text"]}
            else:
                start = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            self.event("content_block_start", index=index, content_block=start)
            self.event("content_block_delta", index=index, delta=delta)
            self.event("content_block_stop", index=index)
        if stop:
            self.event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 10})
            self.event("message_stop")

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *_):
        pass
