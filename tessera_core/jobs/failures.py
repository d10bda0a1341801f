from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

from tessera_core.errors import FailedPrecondition, Refusal
from tessera_core.projects.archiving import require_unpurged
from tessera_core.remedies import Remedy, as_records
from tessera_core.tables.violations import UnusableFile


class JobFailure(Exception):
    """The job's input is at fault, so another attempt would end the same way."""

    def __init__(
        self, reason: str, message: str, *, remedies: Sequence[Remedy] = (), **facts: Any
    ) -> None:
        super().__init__(message)
        self.record = {"reason": reason, "message": message, **facts}
        self.remedies = list(remedies)
        if remedies:
            self.record["remedies"] = as_records(remedies)

    @classmethod
    def of_record(cls, record: dict[str, Any]) -> Self:
        facts = {key: each for key, each in record.items() if key != "remedies"}
        return cls(**facts, remedies=[Remedy(**each) for each in record.get("remedies", ())])

    def in_file(self, name: str) -> Self:
        """With that file's name on its message and on its remedies."""
        remedies = as_records(replace(each, file=name) for each in self.remedies)
        return self.of_record(self.record | {"message": f"{name}: {self}", "remedies": remedies})

    @classmethod
    def together(cls, faults: Sequence["JobFailure"]) -> Self:
        """The first, with the words and the remedies of them all."""
        remedies = as_records([remedy for each in faults for remedy in each.remedies])
        message = " ".join(map(str, faults))
        return cls.of_record(faults[0].record | {"message": message, "remedies": remedies})

    @classmethod
    def of(cls, error: "JobFailure | Refusal | UnusableFile") -> "JobFailure":
        if isinstance(error, Refusal):
            return cls(error.reason, error.message, remedies=error.remedies, details=error.facts)
        return cls.of_file(error) if isinstance(error, UnusableFile) else error

    @classmethod
    def of_file(cls, error: UnusableFile, **facts: Any) -> Self:
        return cls(
            error.reason,
            error.message,
            violations=[asdict(violation) for violation in error.violations],
            violation_count=error.violation_count,
            remedies=error.remedies,
            **facts,
        )


def require_ready(record: Any) -> None:
    """Refuses a request that needs a record whose job has not made it `ready`."""
    require_unpurged(record)
    if record.status != "ready":
        noun = record._meta.model_name
        remedy = record.failure["message"] if record.failure else "Wait until it is."
        raise FailedPrecondition(
            f"{noun}_not_ready",
            f"The {noun} {record.id} is {record.status}, not ready. {remedy}",
            **{f"{noun}_id": record.id, "status": record.status},
        )
