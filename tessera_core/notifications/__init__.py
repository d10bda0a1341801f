"""Tells webhooks, Slack and mailboxes of what has happened."""
