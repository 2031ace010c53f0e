"""The Critic: whether to believe it, why it failed, and what to avoid."""
