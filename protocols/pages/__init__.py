"""Listing and declaring protocols. A protocol's own page shows verdicts, so evaluations has it."""
