"""How Arbor scales: with profilers, with the length of a campaign, and while it waits."""
