"""The commands that look at a campaign before it starts: `check` and `plan`."""
