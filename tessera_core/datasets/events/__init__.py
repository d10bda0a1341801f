"""Event sources: parsed once, kept in buckets of entities, and read a few buckets at a time."""
