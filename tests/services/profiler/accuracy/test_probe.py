"""The probe against a batching server whose damage depends on the context or the batch."""

import asyncio
import json
import math
import random
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from arbor_profiler.accuracy.probe import ProbeShape, compare_with_reference, has_logprobs, record_reference
from arbor_profiler.load.client import Refused, connect
from arbor_schemas.analysis.accuracy import accuracy_findings
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Measurement
from arbor_schemas.spec import Accuracy


class Engine:
    """A token is a few characters. Each step advances every running request by one."""

    def __init__(self, damaged=lambda context, batch: False, context=10**6, slots=1000, token_characters=4):
        self.damaged, self.context, self.token_characters = damaged, context, token_characters
        self.slots = asyncio.Semaphore(slots)
        self.running = self.generated = self.most_running = 0
        self.prompts = []
        self.refuses_streams = False

    def predict(self, text, context):
        rng = random.Random(text[-30:])
        logits = [rng.gauss(0, 2) for _ in range(8)]
        if self.damaged(context, self.running):
            logits = [logit + rng.gauss(0, 0.4) for logit in logits]
        total = math.log(sum(map(math.exp, logits)))
        return {f" t{number}": logit - total for number, logit in enumerate(logits)}

    async def generate(self, text, context, count):
        async with self.slots:
            self.running += 1
            self.most_running = max(self.most_running, self.running)
            try:
                for step in range(count):
                    await asyncio.sleep(0.001)
                    top = self.predict(text, context + step)
                    text += max(top, key=top.get)
                    self.generated += 1
                    yield top
            finally:
                self.running -= 1

    async def complete(self, request):
        body = await request.json()
        context = len(body["prompt"]) // self.token_characters
        if context + body["max_tokens"] > self.context or (self.refuses_streams and body.get("stream")):
            return web.json_response({"message": "refused"}, status=400)
        steps = self.generate(body["prompt"], context, body["max_tokens"])
        if body.get("stream"):
            return await self.stream(request, steps)
        self.prompts.append(body["prompt"])
        tops = [top async for top in steps]
        tokens = [max(top, key=top.get) for top in tops]
        choice = {"text": "".join(tokens), "logprobs": {"tokens": tokens, "top_logprobs": tops}}
        usage = {"prompt_tokens": context, "completion_tokens": len(tokens)}
        return web.json_response({"choices": [choice], "usage": usage})

    async def stream(self, request, steps):
        response = web.StreamResponse()
        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                async for _ in steps:
                    await response.write(b'data: {"choices": [{"text": "x"}]}\n\n')
            finally:
                await steps.aclose()
        return response

    @asynccontextmanager
    async def client(self):
        app = web.Application(client_max_size=10**7)
        app.router.add_post("/v1/completions", self.complete)
        async with TestServer(app) as server, connect(f"http://127.0.0.1:{server.port}", None, 60) as client:
            yield client

    async def record(self, shape):
        async with self.client() as client:
            return await record_reference(client, shape)

    async def compare(self, shape, reference):
        async with self.client() as client:
            return await compare_with_reference(client, shape, reference)


def problems(probe):
    return [finding.detail for finding in accuracy_findings([], Accuracy(), Measurement(probe=probe))]


async def test_damage_past_the_longest_prompt_is_refused_though_most_positions_are_sound():
    shape = ProbeShape(4, (100, 2000), (16, 200), context=4096)
    reference = await Engine().record(shape)
    same = await Engine().compare(shape, reference)
    damaged = await Engine(lambda context, _: context > 2100).compare(shape, reference)
    assert has_logprobs(reference) and not problems(same)
    assert (same.batch, same.context) == (4, pytest.approx(2250, abs=50))
    assert max(damaged.prefill_kl + damaged.decode_kl) < 1e-3
    assert f"at a context of {same.context} tokens" in problems(damaged)[0]


async def test_damage_in_large_batches_alone_is_refused_and_the_workloads_batch_is_not_exceeded():
    shape = ProbeShape(48, (32, 32), (16, 64))
    reference = await Engine().record(shape)
    engine = Engine(lambda _, batch: batch > 32)
    assert problems(await engine.compare(shape, reference))
    assert 42 < engine.most_running <= 48


@pytest.mark.parametrize("token_characters", [2, 7])
@pytest.mark.parametrize("told", [1024, None])
async def test_prompts_fill_a_context_that_the_workload_fills(token_characters, told):
    shape = ProbeShape(4, (1000, 1000), (24, 24), context=told)
    engine = Engine(context=1024, token_characters=token_characters)
    assert 940 < (await engine.compare(shape, await engine.record(shape))).context <= 1024


async def test_the_users_prompts_are_probed_but_share_no_prefix_with_the_load():
    rows = ["Short one", "长的问题没有空格。" * 400]
    shape = ProbeShape(4, output_tokens=(8, 8), context=4096, dataset=[Conversation.from_prompt(row) for row in rows])
    engine = Engine()
    reference = await engine.record(shape)
    assert (await engine.compare(shape, reference)).context >= 908
    assert rows[1][:3000] in engine.prompts[-1]
    assert not any(prompt.startswith(row[:5]) for prompt in engine.prompts for row in rows)


async def test_the_work_is_bounded_for_short_prompts_few_slots_and_long_contexts():
    short, queueing, long = Engine(), Engine(slots=2), Engine()
    await short.record(ProbeShape(8, (32, 32), (16, 16)))
    assert short.generated == 1 + 12 * 15
    await queueing.record(ProbeShape(20, (32, 32), (16, 16)))
    assert queueing.generated == short.generated + 16 * 32  # each filler ran once

    shape = ProbeShape(4, (32000, 32000), (500, 500), context=65536)
    probe = await long.compare(shape, await Engine().record(shape))
    assert sum(len(prompt) > 100_000 for prompt in long.prompts) == 6
    assert probe.context >= 32500 and len(probe.model_dump_json()) < 10_000


async def test_a_reference_without_long_prompts_is_still_compared():
    shape = ProbeShape(16, (500, 500), (16, 16))
    position = {"token": " t0", "top": {" t0": 0.9}}
    chain = [{"prompt": "As it was recorded", "asked": 1, "text": " t0", "positions": [position]}]
    probe = await Engine().compare(shape, json.dumps({"logprobs": 20, "chains": [chain]}).encode())
    assert (probe.compared, probe.long, probe.context) == (1, None, 5)


async def test_a_fillers_failure_fails_the_probe():
    engine = Engine()
    engine.refuses_streams = True
    with pytest.raises(Refused):
        await engine.record(ProbeShape(16))
