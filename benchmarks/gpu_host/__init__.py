"""Campaigns on the stand-in GPU host of tests/gpu_host."""
