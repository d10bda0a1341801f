"""The pages of comparators, and what those of models share with them."""
