"""Faults brought about with real processes. `scenario.py` explains how these tests are built."""
