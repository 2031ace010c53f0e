"""Runs a scheduler against the clock."""

import asyncio

from tests.gpu_host import costs

_FLUSH_INTERVAL = 0.025  # a stream's chunks travel together, but for its first and last; a write is the main cost
_REAL_PROMPT_TOKENS = 256
_WARM_UP_SECONDS = 2  # of the device's time, for kernels that are compiled at the first prompt of real length


class Replica:
    def __init__(self, scheduler, time_scale):
        self.scheduler = scheduler
        self.time_scale = time_scale  # seconds on the clock for one of the device's
        self.loop = asyncio.get_running_loop()
        self.is_stepping = False
        self.is_warm = False
        self.flushed_at = 0.0
        self.busy_seconds = 0.0
        self.recorded = None  # the steps since a profile began

    def submit(self, sequence):
        self.scheduler.waiting.append(sequence)
        if not self.is_stepping:
            self._step(sequence.arrival)

    def _step(self, now):
        """`now` is when the step was due, and not when it runs, so that lateness does not add up."""
        scheduler = self.scheduler
        self.is_stepping = bool(scheduler.load)
        if not self.is_stepping:
            return
        if not scheduler.running:
            now = max(now, scheduler.waiting[0].arrival)
        step = scheduler.step(now)
        seconds = step.cost.total
        if not self.is_warm and step.batch.prefill_tokens >= min(_REAL_PROMPT_TOKENS, scheduler.config.batch_tokens):
            self.is_warm = True
            seconds += _WARM_UP_SECONDS
        if self.recorded is not None:
            self.recorded.append((step.cost, step.batch))
        scheduler.counts["steps"] += 1
        self.busy_seconds += step.cost.busy * self.time_scale
        end = now + seconds * self.time_scale
        self.loop.call_at(end, self._deliver, step, end)

    def _deliver(self, step, now):
        world = self.scheduler.world
        config = self.scheduler.config
        short_kl = costs.kl(world, config, 0, step.running)
        long_kl = costs.kl(world, config, config.context, step.running)
        flushes = now - self.flushed_at >= _FLUSH_INTERVAL
        if flushes:
            self.flushed_at = now
        for sequence, count in step.outputs:
            reply = sequence.reply
            is_last = sequence.generated == sequence.wanted
            kl = long_kl if sequence.prompt + sequence.generated > world.long_context else short_kl
            is_first = reply.add(count, kl, is_last)
            if is_first:
                sequence.first_token = now
            if is_last:
                reply.finish(sequence)
                self._count(sequence, now)
            elif is_first or flushes:
                reply.connection.flush()
        self._step(now)

    def _count(self, sequence, now):
        self.scheduler.counts.update(
            requests=1,
            queue_seconds=sequence.started - sequence.arrival,
            prefill_seconds=sequence.first_token - sequence.started,
            decode_seconds=now - sequence.first_token,
        )
