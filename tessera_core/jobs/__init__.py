"""Durable jobs: the row is the truth, and a Celery message only carries its id."""
