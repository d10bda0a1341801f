"""Sources and the uploads bound to them, labels, and dataset builds."""
