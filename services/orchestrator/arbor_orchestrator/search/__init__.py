"""What to launch next: the space, a model of all launches, and the tree that records the choices."""
