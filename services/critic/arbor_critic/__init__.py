"""The Critic: whether to believe a measurement, why a launch failed, and what to avoid.

`decide.py` is the whole policy. It draws on one package for each of the paper's four pillars: `guardrails/`,
`root_cause/`, `introspection/` and `stability/`.
"""
