"""What a list is worth."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING

from metrics_core.banding import is_finite_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ValueModel:
    """Every entity on a list costs one contact, and every positive among them brings its value.

    The value is one number, one for each target, or the name of a column of the frame graded.
    """

    value_per_positive: "float | ArrayLike"
    cost_per_contact: float = 0.0

    @property
    def values(self) -> "ArrayLike | None":
        """If there is one for each target."""
        value = self.value_per_positive
        return value if isinstance(value, Sized) and getattr(value, "shape", None) != () else None

    @property
    def per_find(self) -> float:
        """With a value for each target, a list finds money itself."""
        return float(self.value_per_positive) if self.values is None else 1.0  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        is_one_value = is_finite_number(self.value_per_positive) and self.per_find > 0
        if self.values is None and not is_one_value:
            raise ValueError(
                "value_per_positive must be a finite number above 0, or a value for each target."
            )
        if not (is_finite_number(self.cost_per_contact) and self.cost_per_contact >= 0):
            raise ValueError("cost_per_contact must be a finite number of at least 0.")
