"""The reference checks as learners: examples in, scores out. Start at `checks.fit_check`."""

from typing import Literal, get_args

Check = Literal["recency", "linear", "gbdt"]
CHECKS: tuple[Check, ...] = get_args(Check)
