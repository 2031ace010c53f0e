"""What every other package agrees on. No I/O and no clock.

The modules here are the data: `events` for what the log holds, `state` for what the log adds up to, `spec` for the
campaign file. `protocol/` folds events into a state, `analysis/` computes statistics from a state, and `views/`
arranges a state for readers.
"""
