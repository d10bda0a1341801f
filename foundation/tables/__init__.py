"""The one reader of CSV and Parquet files, and the rules for the ids, times and numbers in them."""
