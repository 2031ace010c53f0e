"""What both voters and the audit compute from raw measurements."""
