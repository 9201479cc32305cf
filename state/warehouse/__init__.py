"""The log as Parquet parts, and reading it with DuckDB."""
