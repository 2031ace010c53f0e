"""What users type. Each command imports what it needs, so that `--help` answers at once."""
