"""The pages that stand on several apps: the home page, deletions and a project's access."""
