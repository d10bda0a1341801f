"""The one reader of CSV, Parquet and JSON Lines, and the rules for ids, times and numbers."""
