"""The log as DuckDB views, over a cache that is one file.

- `views/` defines each view's columns and rows. To add a view, start there.
- `schema` reads those columns, and writes the SQL that declares them. `tables` fills them.
- `cache` is the file. `catching_up` brings it up to the log's end, with a `worker` process for each core.
- `replay` folds a campaign into rows, from a checkpoint whose records are `packed`.
- `queries` answers SQL from the file.
"""
