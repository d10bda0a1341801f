from dataclasses import asdict
from typing import Any, Self

from foundation.tables.violations import UnusableFile


class JobFailure(Exception):
    """The job's input is at fault, so another attempt would end the same way."""

    def __init__(self, reason: str, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.record = {"reason": reason, "message": message, **facts}

    @classmethod
    def of_file(cls, error: UnusableFile, **facts: Any) -> Self:
        return cls(
            error.reason,
            error.message,
            violations=[asdict(violation) for violation in error.violations],
            violation_count=error.violation_count,
            **facts,
        )
