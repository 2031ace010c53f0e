"""Specialists: ideas, and their implementation."""
