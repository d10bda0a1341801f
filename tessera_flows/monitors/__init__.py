"""A verdict that keeps being tested, as scores and outcomes arrive."""
