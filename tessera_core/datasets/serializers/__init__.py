"""The JSON shapes of uploads, sources, labels and builds."""
