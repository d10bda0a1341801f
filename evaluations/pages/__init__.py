"""The pages that show evaluations."""
