"""Arbor on a real engine, beside the usual tuners, and judged by other people's tools."""
