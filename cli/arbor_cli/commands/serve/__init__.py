"""`arbor serve`."""
