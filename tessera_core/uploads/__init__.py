"""Upload sessions and their stored bytes."""
