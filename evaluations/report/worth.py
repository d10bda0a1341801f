"""One label's curves, deciles, calibration and swap sets."""

from collections.abc import Sequence

from evaluations.grading import GradedLabel
from evaluations.inputs import Inputs
from evaluations.report import worth_schema as schema
from evaluations.report.measurements import estimate_of, measure_arm
from metrics_core.figures import results
from metrics_core.registry import find_metric
from metrics_core.results import Difference, Estimate
from protocols.criteria import MODEL_ARM


def worth_blocks(inputs: Inputs, graded: GradedLabel) -> list[schema.Worth]:
    if reason := _why_not_applicable(inputs, graded):
        return [schema.Worth(label=graded.label_id, status="not_applicable", reason=reason)]
    return [_worth(graded, of_class) for of_class in graded.ranked_classes]


def _why_not_applicable(inputs: Inputs, graded: GradedLabel) -> str | None:
    if graded.hold_out.has_negative_outcome:
        return "negative_outcomes"
    # Figures for every class would swamp a report that judges no list.
    judges_lists = any(
        metric in graded.decision_metrics
        for metric in (find_metric(each.metric) for each in inputs.requirements(graded.label_id))
    )
    return "no_list_criterion" if graded.grading.classes and not judges_lists else None


def _worth(graded: GradedLabel, of_class: str | None) -> schema.Worth:
    candidate = MODEL_ARM if MODEL_ARM in graded.arms else None
    figures = graded.grading.figures(candidate, of_class=of_class)
    return schema.Worth(
        label=graded.label_id,
        of_class=of_class,
        status="graded",
        gains=_curves(figures.gains),
        profit=_curves(figures.profit),
        value_capture={
            key: defined
            for key in graded.arms
            if (defined := measure_arm(graded, key, graded.value_captures)[0])
        },
        deciles={key: list(map(_decile, each)) for key, each in figures.deciles.items()},
        calibration={key: _calibration(each) for key, each in figures.calibration.items()},
        swap_sets={key: _swap_set(each) for key, each in figures.swaps.items()},
    )


def _curves(curves: results.Curves | None) -> schema.Curves | None:
    if not (curves and curves.arms):
        return None
    return schema.Curves(
        arms={key: _points(points) for key, points in curves.arms.items()},
        differences={key: _points(points) for key, points in curves.differences.items()},
    )


def _points(
    points: Sequence[results.Point[Estimate] | results.Point[Difference]],
) -> list[schema.Point]:
    return [
        schema.Point(
            n_top=point.n_top,
            share=point.share,
            is_list=point.is_list,
            value=estimate.value,
            ci95=estimate.ci95,
            withheld=_withheld(point.estimate) if isinstance(point.estimate, Difference) else None,
        )
        for point in points
        if (estimate := estimate_of(point.estimate))
    ]


def _withheld(difference: Difference) -> str | None:
    """A gain is shown only if it would pass as a criterion too, with ties shared."""
    by_ids = difference.decide().reason == schema.BY_ID_ORDER
    return schema.BY_ID_ORDER if by_ids else difference.withheld


def _group(group: results.Group) -> schema.Group:
    return schema.Group(
        n_entities=group.n_entities, found=group.found, rate=estimate_of(group.rate)
    )


def _decile(decile: results.Decile) -> schema.Decile:
    return schema.Decile(
        decile=decile.number,
        n_entities=decile.n_entities,
        found=decile.found,
        rate=estimate_of(decile.rate),
        lift=decile.lift,
        captured=decile.captured,
    )


def _calibration(calibration: results.Calibration) -> schema.Calibration:
    bins = [
        schema.CalibrationBin(each.n_targets, each.predicted, observed)
        for each in calibration.bins
        if (observed := estimate_of(each.observed))
    ]
    return schema.Calibration(
        bins, calibration.predicted, calibration.observed, calibration.mean_gap
    )


def _swap_set(swaps: results.SwapSet) -> schema.SwapSet:
    return schema.SwapSet(
        n_top=swaps.n_top,
        staying=_group(swaps.staying),
        entering=_group(swaps.entering),
        leaving=_group(swaps.leaving),
        gained=estimate_of(swaps.gained),
        withheld=_withheld(swaps.gained),
    )
