"""Purging the stored files of archived records, by hand or after a retention period."""
