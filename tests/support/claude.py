"""A local server that speaks Anthropic's streaming Messages API from a script."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-ant-test-0123456789-never-stored"


def text_answer(answer, stop="end_turn"):
    """An answer in text. With no `stop`, the stream is cut off."""
    return [{"type": "text", "text": answer if isinstance(answer, str) else json.dumps(answer)}], stop


def tool_call(name, **arguments):
    """An answer that calls a tool."""
    return [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}], "tool_use"


def thinking(answer, signature="signed"):
    """The answer, after a thinking block. Without a signature, that block was cut."""
    blocks, stop = answer
    return [{"type": "thinking", "thinking": "Hm.", "signature": signature}, *blocks], stop


def cut_call(name, partial_json, stop="max_tokens"):
    """An answer that ends inside a tool's arguments."""
    return [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": partial_json}], stop


def one_kernel_task(steps):
    """The Orchestrator assigns a task, the specialist takes these steps, the Critic agrees."""

    def script(request):
        if "tools" in request:
            return steps.pop(0) if steps else 401
        if "assignments" in json.dumps(request["output_config"]):
            return text_answer({"actions": [], "assignments": [{"domain": "kernel", "goal": "Speed up total()."}]})
        return text_answer({"games": False, "line": "", "reason": ""})

    return script


class Recorder:
    """Records calls in a simulated campaign, through the real fold."""

    def __init__(self, campaign, role="specialist"):
        self.campaign = campaign
        self.role = role
        self.transcripts = []

    @property
    def state(self):
        return self.campaign.state

    async def reserve(self, event):
        return self.campaign.say(self.role, event) is None

    async def store(self, transcript):
        self.transcripts.append(transcript.decode())
        return "0" * 64

    async def record(self, event):
        self.campaign.must(self.role, event)


class ScriptedClaude(ThreadingHTTPServer):
    """`script` is a list of answers, or a function of the request. An answer that is a number is an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []
        self.models = {}  # what the Models API says of each
        self.usage = lambda request: {"input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 10}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        model = self.server.models.get(self.path.rpartition("/")[2])
        self.begin_response(200 if model else 404, "application/json")
        self.wfile.write(json.dumps(model or {}).encode())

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
            with suppress(ConnectionError):  # the client may have timed out
                self.begin_response(200, "text/event-stream")
                self.stream(request, *answer)

    def begin_response(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("retry-after-ms", "1")
        self.end_headers()

    def stream(self, request, blocks, stop):
        usage = self.server.usage(request)
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": []}
        self.event("message_start", message=message | {"usage": usage | {"output_tokens": 0}})
        for index, block in enumerate(blocks):
            start, deltas = _streamed(block)
            self.event("content_block_start", index=index, content_block=start)
            for delta in deltas:
                self.event("content_block_delta", index=index, delta=delta)
            self.event("content_block_stop", index=index)
        if stop:
            details = {"type": "refusal", "category": "cyber", "explanation": "no"} if stop == "refusal" else None
            delta = {"stop_reason": stop, "stop_details": details}
            self.event("message_delta", delta=delta, usage={"output_tokens": usage["output_tokens"]})
            self.event("message_stop")

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *_):
        pass


def _streamed(block):
    """The block as it starts, and the deltas that fill it."""
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": block["thinking"]}]
        if block["signature"]:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return block | {"thinking": "", "signature": ""}, deltas
    arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
    return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
