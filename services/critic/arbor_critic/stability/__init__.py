"""Stability over many launches: a keep that turns out to be unstable, a failing host, a disk that fills."""
