"""Where a server's time goes: recording a profile, and reading traces."""
