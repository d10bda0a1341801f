"""Protocols: the test, declared before the data is built."""
