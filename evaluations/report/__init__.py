"""The report: its shape, its blocks, the verdict and the words for them."""
