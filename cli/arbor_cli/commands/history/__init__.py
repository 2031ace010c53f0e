"""`arbor list`, `status`, `tree`, `explain`, `knowledge` and `sql`."""
