"""OpenAI's completions API on loopback, for one small model."""

import argparse
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import torch
from batching import Batcher, Request, Step
from llama import CONTEXT, Llama
from tokenizers import Tokenizer

Json = dict[str, Any]


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.texts = [self.tokenizer.decode([token]) for token in range(self.tokenizer.get_vocab_size())]
        self.batcher = Batcher(Llama(folder))
        super().__init__(("127.0.0.1", port), Handler)


class Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self._answer(200, {"data": [{"id": "random-llama", "max_model_len": CONTEXT}]})
        else:
            self._refuse(404, "no such path")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/completions":
            return self._refuse(404, "no such path")
        body = json.loads(data)
        prompt = self.server.tokenizer.encode(body["prompt"]).ids or [0]
        count = body.get("max_tokens") or 16
        if len(prompt) + count > CONTEXT:
            return self._refuse(400, f"the maximum context length is {CONTEXT} tokens")
        usage = {"prompt_tokens": len(prompt), "completion_tokens": count}
        request = Request(prompt, count, body.get("logprobs") or 0)
        self.server.batcher.waiting.put(request)
        if body.get("stream"):
            return self._stream(request, count, usage)
        steps = [request.steps.get() for _ in range(count)]
        return self._answer(200, {"choices": [self._choice(steps, is_last=True)], "usage": usage})

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Requests are not logged."""

    def _stream(self, request: Request, count: int, usage: Json) -> None:
        self._begin(200, "text/event-stream")
        for number in range(1, count + 1):
            self._send_event(json.dumps({"choices": [self._choice([request.steps.get()], is_last=number == count)]}))
        self._send_event(json.dumps({"choices": [], "usage": usage}))
        self._send_event("[DONE]")

    def _choice(self, steps: list[Step], is_last: bool) -> Json:
        texts = self.server.texts
        tokens = [texts[step.token] for step in steps]
        choice: Json = {"index": 0, "text": "".join(tokens), "finish_reason": "length" if is_last else None}
        if steps[0].top:
            tops = [{texts[token]: logprob for token, logprob in step.top} for step in steps]
            choice["logprobs"] = {"tokens": tokens, "top_logprobs": tops}
        return choice

    def _send_event(self, data: str) -> None:
        self.wfile.write(f"data: {data}\n\n".encode())

    def _refuse(self, status: int, message: str) -> None:
        self._answer(status, {"error": {"message": message}})

    def _answer(self, status: int, body: Json) -> None:
        self._begin(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    server = Server(arguments.port, arguments.model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.batcher.run()
