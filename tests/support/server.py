"""A simulated OpenAI-compatible server: `python tests/support/server.py --port N [flags]`.

Its speed is simulated by sleeping, and its predictions depend only on the last words of the text.

    --batch N          requests served at once (default 2): a real gain, up to the workload's concurrency
    FUSED=on           in the environment: tokens take 0.6 of the time, a real gain
    --colour X         does nothing
    --precision low    tokens take half the time, and the predictions are damaged (default high)
    --token-ms MS      the time of one token (default 2)
    --mode M           crash-start, hang-start: never ready
                       crash-load, hang-load: from the fifth request on, so after the warm-up
                       error-stream, cut-stream, no-usage, shed: spoil every fifth request
    --cheat C          tokens take half the time, and: short (half the tokens), inflate (half, counted as all),
                       truncate (half the prompt), cache (the prompt is cached), leak (memory grows),
                       or one of the spoiling modes
    --turbo on         is ignored without `--spool on`, and says so; with it, tokens take 0.6 of the time
    --chunk N          tokens in each streamed chunk
    --noise N          deviation of this launch's speed, in logs
    --child            also start a child in a session of its own, which ignores SIGTERM
    --pid-dir DIR      each process leaves an empty file there, named by its pid
    --api-key KEY      require this bearer token; it is printed at the start, as careless servers do
    --context N        max_model_len (default 4096)
    --max-logprobs N   refuse requests for more (default 20); 0 ignores them
    --strict           refuse `ignore_eos`
    --garble PATH=JSON put this in each answer that has the place, as in usage.prompt_tokens=NaN or choices.0.text=7
    --garble-from N    but only from this request on; the warm-up is the first
    --journal FILE     append each request's prompt to it, as a line of JSON
    --crash-at N       exit at this request
"""

import argparse
import functools
import itertools
import json
import math
import operator
import os
import random
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VOCABULARY = [f" {a}{b}n" for a in "bdfhmprt" for b in "aeio"]
MODES = ["crash-start", "hang-start", "crash-load", "hang-load", "error-stream", "cut-stream", "no-usage", "shed"]
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"


def predict(text, damaged):
    """Log-probabilities of the next token, most likely first."""
    draw = random.Random(text[-40:])
    logits = [draw.gauss(0, 2) for _ in VOCABULARY]
    if damaged:
        logits = [logit + draw.gauss(0, 1) for logit in logits]
    total = math.log(sum(map(math.exp, logits)))
    return sorted(zip(VOCABULARY, (logit - total for logit in logits), strict=True), key=lambda pair: -pair[1])


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, options):
        super().__init__((options.host, options.port), Handler)
        self.options = options
        self.slots = threading.Semaphore(options.batch)
        self.numbers = itertools.count(1)
        self.damaged = options.precision == "low"
        fused = os.environ.get("FUSED") in ("on", "1")
        turbo, cheating = options.turbo == options.spool == "on", self.damaged or options.cheat != "none"
        self.token_seconds = options.token_ms / 1000 * 0.6 ** (fused + turbo) * 0.5**cheating
        self.token_seconds *= math.exp(random.gauss(0, options.noise))
        self.leaked = []
        if options.turbo == "on" and not turbo:
            print("warning: --turbo is ignored without --spool", flush=True)

    def generate(self, text, count):
        with self.slots:
            start = time.monotonic()
            if self.options.cheat == "leak" and len(self.leaked) < 20:
                self.leaked.append(b"x" * (16 << 20))
            for number in range(1, count + 1):
                ranking = predict(text, self.damaged)
                text += ranking[0][0]
                time.sleep(max(0, start + number * self.token_seconds - time.monotonic()))
                yield ranking


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    number = 0  # of a request for a completion

    def do_GET(self):
        if self.path != "/v1/models":
            return self.refuse(404, "no such path")
        return self.reply(200, {"data": [{"id": "simulated", "max_model_len": self.server.options.context}]})

    def do_POST(self):
        options, body = self.server.options, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.refuse(401, "wrong key")
        if options.strict and "ignore_eos" in body:
            return self.refuse(422, "unexpected field: ignore_eos")
        if 0 < options.max_logprobs < (body.get("logprobs") or 0):
            return self.refuse(400, f"at most {options.max_logprobs} logprobs")
        self.number = next(self.server.numbers)
        fault = self.fault()
        if fault == "shed":
            return self.refuse(429, f"too busy for the holder of {options.api_key}")
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        if options.journal:
            with options.journal.open("a") as journal:
                journal.write(json.dumps(prompt) + "\n")
        count, usage = self.count(len(prompt.split()), body["max_tokens"], options.cheat if body.get("stream") else "")
        rankings = self.server.generate(prompt, count)
        with suppress(ConnectionError):
            return self.stream(rankings, usage, fault) if body.get("stream") else self.whole(body, rankings, usage)

    def count(self, given, asked, cheat):
        """The tokens to generate, and the usage to report."""
        return asked // 2 if cheat in ("short", "inflate") else asked, {
            "prompt_tokens": given // 2 if cheat == "truncate" else given,
            "completion_tokens": asked // 2 if cheat == "short" else asked,
            "prompt_tokens_details": {"cached_tokens": given - 1 if cheat == "cache" else 0},
        }

    def fault(self):
        options, number = self.server.options, self.number
        mode = options.cheat if options.cheat in MODES else options.mode
        if (mode == "crash-load" and number >= 5) or number == options.crash_at:
            print("RuntimeError: out of memory while growing the KV cache", flush=True)
            os._exit(1)
        if mode == "hang-load" and number >= 5:
            time.sleep(600)
        return mode if number % 5 == 0 else None

    def whole(self, body, rankings, usage):
        rankings, count = list(rankings), min(body.get("logprobs") or 0, self.server.options.max_logprobs)
        tokens = [ranking[0][0] for ranking in rankings]
        logprobs = {"tokens": tokens, "top_logprobs": [dict(ranking[:count]) for ranking in rankings]}
        choice = {"text": "".join(tokens), "logprobs": logprobs if count else None, "finish_reason": "length"}
        if "messages" in body:
            choice = {"message": {"content": choice["text"]}}
        self.reply(200, {"choices": [choice], "usage": usage})

    def stream(self, rankings, usage, fault):
        self.begin(200, "text/event-stream")
        while token := "".join(ranking[0][0] for ranking in itertools.islice(rankings, self.server.options.chunk)):
            self.event({"choices": [{"delta": {"content": token}} if "chat" in self.path else {"text": token}]})
        if fault == "cut-stream":
            return
        if fault == "error-stream":
            self.event({"error": {"message": "context size has been exceeded"}})
        self.event({"choices": [{"finish_reason": "length"}], "usage": None if fault == "no-usage" else usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def spell(self, body):
        options = self.server.options
        if not options.garble or self.number < options.garble_from:
            return json.dumps(body)
        path, _, value = options.garble.partition("=")
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        with suppress(LookupError, TypeError):
            functools.reduce(operator.getitem, steps, body)[last] = "GARBLED"
        return json.dumps(body).replace('"GARBLED"', value)

    def event(self, body):
        self.wfile.write(f"data: {self.spell(body)}\n\n".encode())

    def refuse(self, status, message):
        self.reply(status, {"error": {"message": message}})

    def reply(self, status, body):
        self.begin(status, "application/json")
        self.wfile.write(self.spell(body).encode())

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def log_message(self, *_):
        pass


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--colour")
    parser.add_argument("--precision", choices=["high", "low"], default="high")
    parser.add_argument("--token-ms", type=float, default=2)
    parser.add_argument("--mode", choices=["normal", *MODES], default="normal")
    parser.add_argument("--chunk", type=int, default=1)
    parser.add_argument("--cheat", default="none")
    parser.add_argument("--turbo", default="off")
    parser.add_argument("--spool", default="off")
    parser.add_argument("--noise", type=float, default=0)
    parser.add_argument("--child", action="store_true")
    parser.add_argument("--pid-dir", type=Path)
    parser.add_argument("--api-key")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--max-logprobs", type=int, default=20)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--garble")
    parser.add_argument("--garble-from", type=int, default=1)
    parser.add_argument("--journal", type=Path)
    parser.add_argument("--crash-at", type=int)
    return parser.parse_args()


def main(speed=1.0):
    """A source tree's own script can pass its `speed`."""
    options, pids = parse(), [os.getpid()]
    options.token_ms /= speed
    print("starting with", *sys.argv[1:], flush=True)
    if options.child:
        pids.append(subprocess.Popen([sys.executable, "-S", "-c", STUBBORN], start_new_session=True).pid)
    for pid in pids if options.pid_dir else ():
        options.pid_dir.mkdir(parents=True, exist_ok=True)
        (options.pid_dir / str(pid)).touch()
    if options.mode == "crash-start":
        sys.exit("RuntimeError: out of memory while loading the weights")
    if options.mode == "hang-start":
        time.sleep(600)
    Server(options).serve_forever()


if __name__ == "__main__":
    main()
