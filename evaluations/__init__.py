"""Models, their evaluations and the reports."""
