"""What the verdict is worth, as sections of a report's page."""

from typing import Any

from evaluations.pages.worth.figures import figures_of
from evaluations.pages.worth.slices import slices_of
from evaluations.report.schema import ModelReport, Report
from evaluations.report.worth import Names, power_table


def sections(report: Report) -> dict[str, Any]:
    """For `evaluations/worth/sections.html`, which gets it as `worth`."""
    names = Names(report)
    sliced = report.slices if isinstance(report, ModelReport) else []
    return {
        "power": power_table(report, names),
        "figures": [figures_of(report, each, names) for each in report.worth],
        "slices": [slices_of(report, each, names) for each in sliced],
    }
