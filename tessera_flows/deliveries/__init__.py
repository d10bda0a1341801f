"""Acting on a verdict: promoting a model, and delivering its ranked list."""
