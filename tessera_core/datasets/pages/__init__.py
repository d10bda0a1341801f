"""The pages of sources, labels and datasets."""
