"""Groups against each other, as a section: how each list treats the values of a slice column."""

from collections.abc import Iterator
from itertools import chain

from evaluations.report.worth import LabelWorth, number, share, slice_name
from metrics_core.blocks import GroupComparison, GroupRates, Measurement
from tessera_core.sections import ReportSection, Row, TextTable
from tessera_core.wording import listed, plural, with_interval

_HEADINGS = ("Scores", "Test entities", "On the list", "Recall", "False-positive rate")


def groups(label: LabelWorth) -> Iterator[ReportSection]:
    if compared := label.worth.groups:
        yield ReportSection(
            "Groups against each other",
            list(furthest_groups(label)),
            [table for each in compared for table in _tables(label, each)],
            about=label.names.subject(label.worth.label, label.worth.of_class),
            template="evaluations/worth/groups.html",
        )


def furthest_groups(label: LabelWorth) -> Iterator[str]:
    """For each column, the group that the first arm's list most clearly sets apart."""
    for compared in label.worth.groups:
        ratios = {
            key: {
                each.value: each.share_on_list.ratio
                for each in on_list.groups
                if each.share_on_list and each.share_on_list.ratio
            }
            for key, on_list in compared.arms.items()
        }
        first = next(iter(ratios.values()))
        if not first:
            continue
        group, _ = min(first.items(), key=lambda pair: _nearness(pair[1]))
        found = [
            f"{with_interval(ratio.value, ratio.ci95)} by {label.scores(key)}"
            for key, own in ratios.items()
            if (ratio := own.get(group))
        ]
        yield (
            f"Where {compared.column} is {slice_name(group)}, against "
            f"{slice_name(compared.reference)}, the ratio of the shares on the list is "
            f"{listed(found)}."
        )


def _nearness(ratio: Measurement) -> float:
    """Below 1 when the interval misses 1, and the lower the further."""
    return min(ratio.upper, 1 / ratio.lower) if ratio.lower else ratio.upper


def _tables(label: LabelWorth, compared: GroupComparison) -> Iterator[TextTable]:
    """The ratios, and then the shares that they are of. A group's rows stay together."""
    by_group: dict[object, list[tuple[str, GroupRates]]] = {}
    for key, on_list in compared.arms.items():
        for each in on_list.groups:
            by_group.setdefault(each.value, []).append((label.scores(key), each))
    ratios: list[Row] = []
    shares: list[Row] = []
    for scores, each in chain.from_iterable(by_group.values()):
        about = [slice_name(each.value), scores, f"{each.n_entities:,}"]
        rates = each.share_on_list, each.recall, each.false_positive_rate
        shares.append([*about, *map(share, rates)])
        if each.value != compared.reference:
            ratios.append([*about, *(number(rate.ratio if rate else None) for rate in rates)])
    withheld = max(each.n_withheld_groups for each in compared.arms.values())
    without = f", without {plural(withheld, 'small group')}" if withheld else ""
    for title, rows in (
        (f"Ratios to where {compared.column} is {slice_name(compared.reference)}", ratios),
        (f"Shares by {compared.column}{without}", shares),
    ):
        in_text = label.names.about(title, label.worth.label, label.worth.of_class)
        yield TextTable([compared.column, *_HEADINGS], rows, in_text, title, n_worded=2)
