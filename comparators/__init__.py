"""Score files: registration, validation and point-in-time matching."""
