"""What the verdict is worth, as sections of a report's page."""

from typing import Any

from evaluations.report.schema import Report


def sections(report: Report) -> dict[str, Any]:
    """For `evaluations/worth/sections.html`, which gets it as `worth`."""
    return {}
