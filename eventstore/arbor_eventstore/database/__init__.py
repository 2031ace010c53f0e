"""The log as DuckDB views, over a cache of files that never change.

- `views/` defines each view's columns and rows. To add a view, start there.
- `schema` reads those columns, and writes the SQL that declares them.
- `refresh` and `catching_up` bring the cache up to the log's end, with a `worker` process for each core.
- `replay` folds campaigns into rows, `parts` stores the rows, and `cache` lists the parts.
- `queries` answers SQL from the parts.
"""
