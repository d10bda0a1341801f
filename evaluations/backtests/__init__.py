"""One protocol over several origins in time."""
