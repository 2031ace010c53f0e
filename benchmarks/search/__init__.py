"""Arbor's search against the usual tuners, on simulated servers and measured tables: `python -m benchmarks.search`."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy is imported: the matrices are small
