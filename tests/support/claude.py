"""A local server that speaks Anthropic's streaming Messages API from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-ant-test-0123456789-never-stored"


def says(answer, stop="end_turn"):
    return [{"type": "text", "text": answer if isinstance(answer, str) else json.dumps(answer)}], stop


def calls(name, **arguments):
    return [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}], "tool_use"


class ScriptedClaude(ThreadingHTTPServer):
    """`script` is a list of answers, or a function of the request. An answer that is a number is an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.script, self.requests = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, script = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.script
        self.server.requests.append(request)
        answer = script(request) if callable(script) else script.pop(0)
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Type", "application/json" if isinstance(answer, int) else "text/event-stream")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        if isinstance(answer, int):
            error = {"type": "api_error", "message": f"no luck with {self.headers['x-api-key']}"}
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
        else:
            self.stream(request["model"], *answer)

    def stream(self, model, blocks, stop):
        usage = {"input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 0}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
        self.event("message_start", message=message)
        for index, block in enumerate(blocks):
            if block["type"] == "text":
                start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                start = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            self.event("content_block_start", index=index, content_block=start)
            self.event("content_block_delta", index=index, delta=delta)
            self.event("content_block_stop", index=index)
        if stop:  # else the connection is cut
            self.event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 10})
            self.event("message_stop")

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *_):
        pass
