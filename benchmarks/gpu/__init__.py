"""Checks Arbor against this host's real GPU, with a model of random weights and no network."""
