"""What the libraries raise on a bad file. Their messages can quote cells, so none is passed on."""

import polars as pl

# The readers of a dozen formats share no narrower base, and a Rust panic is not an Exception.
FAILURES = (Exception, pl.exceptions.PanicException)
