"""The signed log on JetStream, its artifacts, the service loop and the DuckDB replay."""
