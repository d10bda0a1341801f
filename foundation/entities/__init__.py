"""How the people behind entity ids are named in what Tessera stores."""
