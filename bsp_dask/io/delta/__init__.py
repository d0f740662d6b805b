"""Delta Lake tables. `deltalake` reads and writes the log, and we do the Parquet files."""
