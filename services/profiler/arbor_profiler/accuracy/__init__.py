"""Measuring what a server answers: the log-probability probe and the user's own task."""
