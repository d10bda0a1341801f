"""Projects, environments, members, API keys and the audit log."""
