"""What people read on the terminal: progress, the tree and the result. The report shares its wording."""
