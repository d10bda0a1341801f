"""Cuts the rows of deleted entities out of a CSV or Parquet file, and changes nothing else."""

from tessera_core.tables.cutting.cutter import cut_rows
from tessera_core.tables.cutting.id_columns import IdColumn, distinct_ids
from tessera_core.tables.cutting.outcome import Cut

__all__ = ["Cut", "IdColumn", "cut_rows", "distinct_ids"]
