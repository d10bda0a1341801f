"""The pages of case runs and comparisons."""
