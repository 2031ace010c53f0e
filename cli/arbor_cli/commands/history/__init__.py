"""`arbor list`, `status`, `tree`, `explain`, `diff`, `knowledge` and `sql`."""
