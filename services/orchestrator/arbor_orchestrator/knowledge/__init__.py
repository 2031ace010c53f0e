"""What earlier campaigns learned, and what this one passes on."""
