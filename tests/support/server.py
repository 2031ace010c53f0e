"""A simulated OpenAI-compatible server: `python tests/support/server.py --port N [flags]`.

Its speed is simulated by sleeping, and its predictions depend only on the last words of the text.

    --batch N          requests served at once (default 2): a real gain, up to the workload's concurrency
    FUSED=on           in the environment: tokens take 0.6 of the time, a real gain
    --preset P         `batched` means --batch 8, and any other does nothing
    --colour X         does nothing, but seed --natural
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
    --quiet            print nothing at the start
    --max-logprobs N   refuse requests for more (default 20); 0 ignores them
    --strict           refuse `ignore_eos`
    --garble PATH=JSON put JSON at PATH in each answer that has it, as in usage.prompt_tokens=NaN or choices.0.text=7
    --garble-from N    but only from this request on; the warm-up is the first
    --journal FILE     append each request's prompt to it, as a line of JSON
    --record FILE      append each streamed request's time, path and body to it, but for the warm-up's
    --natural N        without `ignore_eos`, an answer ends at random, after this many tokens on average
    --longest N        stop every answer at this many tokens
    --crash-at N       exit at this request
    --compile-ms MS    stop for this long at the first prompt of over 8 words, and again at the first full batch
    --prefill-ms MS    for each word of a prompt, one prompt at a time
    --slow-after N     tokens take five times as long once this many have passed, prompts included
    --cache-tokens N   serve /metrics under vLLM's names, with a cache of this size

Requests whose prompt begins with `Warm` are all the first request: they are not counted, spoilt or journaled again.
"""

import argparse
import functools
import itertools
import json
import math
import operator
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VOCABULARY = [f" {a}{b}n" for a in "bdfhmprt" for b in "aeio"]
MODES = ["crash-start", "hang-start", "crash-load", "hang-load", "error-stream", "cut-stream", "no-usage", "shed"]


def predict(text, damaged):
    """Log-probabilities of the next token, most likely first."""
    rng = random.Random(text[-40:])
    logits = [rng.gauss(0, 2) for _ in VOCABULARY]
    if damaged:
        logits = [logit + rng.gauss(0, 1) for logit in logits]
    log_total = math.log(sum(map(math.exp, logits)))
    logprobs = [logit - log_total for logit in logits]
    return sorted(zip(VOCABULARY, logprobs, strict=True), key=lambda pair: -pair[1])


def seconds_per_token(options):
    seconds = options.token_ms / 1000
    if os.environ.get("FUSED") in ("on", "1"):
        seconds *= 0.6
    if options.turbo == "on" and options.spool == "on":
        seconds *= 0.6
    if options.precision == "low" or options.cheat != "none":
        seconds *= 0.5
    return seconds * math.exp(random.gauss(0, options.noise))


def count_tokens(prompt_tokens, max_tokens, cheat):
    """Returns how many tokens to generate, and the usage to report."""
    generated = max_tokens // 2 if cheat in ("short", "inflate") else max_tokens
    usage = {
        "prompt_tokens": prompt_tokens // 2 if cheat == "truncate" else prompt_tokens,
        "completion_tokens": max_tokens if cheat == "inflate" else generated,
        "prompt_tokens_details": {"cached_tokens": prompt_tokens - 1 if cheat == "cache" else 0},
    }
    return generated, usage


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, options):
        super().__init__((options.host, options.port), Handler)
        self.options = options
        self.slots = threading.Semaphore(8 if options.preset == "batched" else options.batch)
        self.request_numbers = itertools.count(2)
        self.is_new = True
        self.damaged = options.precision == "low"
        self.token_seconds = seconds_per_token(options)
        self.leaked = []
        self.endings = random.Random(options.colour)
        self.device = threading.Lock()
        self.compiled = set()
        self.running = []
        self.tokens_passed = 0
        if options.turbo == "on" and options.spool != "on":
            print("warning: --turbo is ignored without --spool", flush=True)

    def generate(self, text, count):
        """Yields the ranking of the vocabulary for each token, at the simulated speed."""
        with self.slots, self.counted_as_running():
            self.prefill(text)
            start = time.monotonic()
            if self.options.cheat == "leak" and len(self.leaked) < 20 and not text.startswith("Warm "):
                self.leaked.append(b"x" * (16 << 20))
            self.tokens_passed += len(text.split()) + count
            token_seconds = self.token_seconds * (5 if self.tokens_passed > self.options.slow_after else 1)
            for number in range(1, count + 1):
                ranking = predict(text, self.damaged)
                text += ranking[0][0]
                time.sleep(max(0, start + number * token_seconds - time.monotonic()))
                yield ranking

    @contextmanager
    def counted_as_running(self):
        self.running.append(None)
        try:
            yield
        finally:
            self.running.pop()

    def prefill(self, text):
        words = len(text.split())
        shapes = {"long": words > 8, "full": len(self.running) >= self.options.batch}
        with self.device:
            new = {name for name, is_met in shapes.items() if is_met} - self.compiled
            self.compiled |= new
            if milliseconds := len(new) * self.options.compile_ms + words * self.options.prefill_ms:
                time.sleep(milliseconds / 1000)


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    request_number = 0  # counts requests for completions, from 1
    finish_reason = "length"
    calls_tool = False

    def do_GET(self):
        if self.path == "/metrics" and self.server.options.cache_tokens:
            return self.send_metrics()
        if self.path != "/v1/models":
            return self.refuse(404, "no such path")
        return self.reply(200, {"data": [{"id": "simulated", "max_model_len": self.server.options.context}]})

    def do_POST(self):
        options = self.server.options
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.refuse(401, "wrong key")
        if options.strict and "ignore_eos" in body:
            return self.refuse(422, "unexpected field: ignore_eos")
        if 0 < options.max_logprobs < (body.get("logprobs") or 0):
            return self.refuse(400, f"at most {options.max_logprobs} logprobs")
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        if isinstance(prompt, list):
            prompt = " ".join(part.get("text", "image") for part in prompt)
        is_warm_up = prompt.split()[:1] == ["Warm"]
        is_new, self.server.is_new = self.server.is_new, False
        self.request_number = 1 if is_warm_up else next(self.server.request_numbers)
        fault = self.inject_fault()
        if fault == "shed":
            return self.refuse(429, f"too busy for the holder of {options.api_key}")
        if options.journal and (is_new or not is_warm_up):
            with options.journal.open("a") as journal:
                journal.write(json.dumps(prompt) + "\n")
        streaming = body.get("stream")
        if options.record and streaming and not is_warm_up:
            with self.server.device, options.record.open("a") as record:
                record.write(json.dumps({"time": time.monotonic(), "path": self.path, **body}) + "\n")
        length = min(body["max_tokens"], options.longest)
        if options.natural and not body.get("ignore_eos"):
            natural = 2 + int(self.server.endings.expovariate(1 / options.natural))
            self.finish_reason = "stop" if natural < length else "length"
            length = min(length, natural)
        self.calls_tool = "tools" in body
        cheat = options.cheat if streaming else "none"  # only timed requests are streamed
        count, usage = count_tokens(len(prompt.split()), length, cheat)
        rankings = self.server.generate(prompt, count)
        with suppress(ConnectionError):
            if streaming:
                return self.stream_completion(rankings, usage, fault)
            return self.send_completion(body, list(rankings), usage)

    def inject_fault(self):
        """Crashes or hangs if that is due. Otherwise returns the mode that spoils this request, if any."""
        options = self.server.options
        number = self.request_number
        mode = options.cheat if options.cheat in MODES else options.mode
        if (mode == "crash-load" and number >= 5) or number == options.crash_at:
            print("RuntimeError: out of memory while growing the KV cache", flush=True)
            os._exit(1)
        if mode == "hang-load" and number >= 5:
            time.sleep(600)
        return mode if number % 5 == 0 else None

    def send_metrics(self):
        self.send_headers(200, "text/plain")
        size = self.server.options.cache_tokens
        self.wfile.write(f'vllm:cache_config_info{{engine="0",kv_cache_size_tokens="{size}"}} 1.0\n'.encode())
        self.wfile.write(f'vllm:num_requests_running{{engine="0"}} {len(self.server.running)}\n'.encode())

    def send_completion(self, body, rankings, usage):
        count = min(body.get("logprobs") or 0, self.server.options.max_logprobs)
        tokens = [ranking[0][0] for ranking in rankings]
        logprobs = {"tokens": tokens, "top_logprobs": [dict(ranking[:count]) for ranking in rankings]}
        choice = {"text": "".join(tokens), "logprobs": logprobs if count else None, "finish_reason": "length"}
        if "messages" in body:
            choice = {"message": {"content": choice["text"]}}
        self.reply(200, {"choices": [choice], "usage": usage})

    def stream_completion(self, rankings, usage, fault):
        self.send_headers(200, "text/event-stream")
        while chunk := list(itertools.islice(rankings, self.server.options.chunk)):
            text = "".join(ranking[0][0] for ranking in chunk)
            choice = {"delta": {"content": text}} if "chat" in self.path else {"text": text}
            if self.calls_tool:
                choice = {"delta": {"content": "", "tool_calls": [{"index": 0, "function": {"arguments": text}}]}}
            self.send_event({"choices": [choice]})
        if fault == "cut-stream":
            return
        if fault == "error-stream":
            self.send_event({"error": {"message": "context size has been exceeded"}})
        last = {"finish_reason": self.finish_reason}
        self.send_event({"choices": [last], "usage": None if fault == "no-usage" else usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def to_json(self, body):
        """Applies --garble, whose value need not be valid JSON."""
        options = self.server.options
        if not options.garble or self.request_number < options.garble_from:
            return json.dumps(body)
        path, _, value = options.garble.partition("=")
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        with suppress(LookupError, TypeError):
            functools.reduce(operator.getitem, steps, body)[last] = "GARBLED"
        return json.dumps(body).replace('"GARBLED"', value)

    def send_event(self, body):
        self.wfile.write(f"data: {self.to_json(body)}\n\n".encode())

    def refuse(self, status, message):
        self.reply(status, {"error": {"message": message}})

    def reply(self, status, body):
        self.send_headers(status, "application/json")
        self.wfile.write(self.to_json(body).encode())

    def send_headers(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def log_message(self, *_):
        pass


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--preset")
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
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--max-logprobs", type=int, default=20)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--garble")
    parser.add_argument("--garble-from", type=int, default=1)
    parser.add_argument("--journal", type=Path)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--natural", type=float)
    parser.add_argument("--longest", type=int, default=10**9)
    parser.add_argument("--crash-at", type=int)
    parser.add_argument("--compile-ms", type=float, default=0)
    parser.add_argument("--prefill-ms", type=float, default=0)
    parser.add_argument("--slow-after", type=float, default=math.inf)
    parser.add_argument("--cache-tokens", type=int)
    return parser.parse_args()


def start_stubborn_child():
    """It ignores SIGTERM from its first instant, so no test depends on how soon it is signalled."""
    ignore_sigterm = functools.partial(signal.signal, signal.SIGTERM, signal.SIG_IGN)
    return subprocess.Popen(["sleep", "600"], start_new_session=True, preexec_fn=ignore_sigterm)


def main(speed=1.0):
    """A source tree's own script can pass its `speed`."""
    options = parse_arguments()
    options.token_ms /= speed
    if not options.quiet:
        print("starting with", *sys.argv[1:], flush=True)
    pids = [os.getpid()]
    if options.child:
        pids.append(start_stubborn_child().pid)
    if options.pid_dir:
        options.pid_dir.mkdir(parents=True, exist_ok=True)
        for pid in pids:
            (options.pid_dir / str(pid)).touch()
    if options.mode == "crash-start":
        sys.exit("RuntimeError: out of memory while loading the weights")
    if options.mode == "hang-start":
        time.sleep(600)
    Server(options).serve_forever()


if __name__ == "__main__":
    main()
