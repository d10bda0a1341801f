"""The people behind entity ids: their pseudonyms, and their deletion from every stored file."""
