"""Which of a file's columns could have each role, by their names and by what is in them."""
