"""What every route shares: authentication, scoping, the error envelope and paging."""
