"""The log as DuckDB views, over a cache of files that never change.

`refresh` brings the `cache` up to the log's end; `replay` folds events into its parts, as the `rows` that
`views.toml` describes; `queries` answers from those parts.
"""
