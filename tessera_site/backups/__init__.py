"""Backing up an installation while it runs, and restoring it without anyone deleted since."""
