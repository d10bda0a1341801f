"""The assembled product: settings, URLs, the server and the `tessera` command."""
