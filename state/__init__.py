"""Storage: Redis, SQLite and the Parquet warehouse. No rule lives here."""
