"""What a list is worth."""

from dataclasses import dataclass

from metrics_core.banding import is_finite_number


@dataclass(frozen=True)
class ValueModel:
    """Every entity on a list costs one contact, and every positive among them brings its value."""

    value_per_positive: float
    cost_per_contact: float = 0.0

    def __post_init__(self) -> None:
        if not (is_finite_number(self.value_per_positive) and self.value_per_positive > 0):
            raise ValueError("value_per_positive must be a finite number above 0.")
        if not (is_finite_number(self.cost_per_contact) and self.cost_per_contact >= 0):
            raise ValueError("cost_per_contact must be a finite number of at least 0.")
