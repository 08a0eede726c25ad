"""Times `etl` beside DuckDB, Polars and DataFusion on the same files, in one run."""
