"""Case runs, and their comparisons."""
