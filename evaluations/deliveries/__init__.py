"""A promoted model's ranked list, for acting on."""
