"""What people read: progress, the tree and the result."""
