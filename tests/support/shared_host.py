"""For campaigns that must prove a gain of the simulated server, while other tests load the processor.

A comparison may have only one pair of launches. A delay of about a sixth of the original's run, in one launch of the
candidate, then widens the interval past the gain, however large the gain is. So runs must be long, and the Critic voids
a long run on a busy processor, unless the profiler is shown an idle one.
"""

from pathlib import Path

WORKLOAD = {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8}
# The workload takes 1.3 s. Much longer, and its soak would reach 5 s, from which one slow soak condemns a change.
SERIAL_FLAGS = ("--batch", "1", "--token-ms", "20")
BATCHED_TOKEN_MS = 160  # with `--batch 8`, it takes as long
IDLE_CORES = {"PYTHONPATH": str(Path(__file__).with_name("idle_host"))}  # for the environment of `arbor`
