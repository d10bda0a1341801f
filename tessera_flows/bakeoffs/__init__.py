"""Bake-offs: a few files in, and the whole sequence run in the right order."""
