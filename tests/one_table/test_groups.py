"""Groups against each other, and slice columns of numbers."""

import numpy as np
import polars as pl
import pytest

import tessera
from evaluations.slicing import SliceCells
from tests.one_table.support import ASKED, ids, table, warned


def test_each_group_is_held_against_the_reference_and_a_thin_one_is_not_named():
    plan = ["rare-plan"] * 29 + ["basic"] * 400 + ["gold"] * 171
    rows = table().with_columns(customer_id=ids(600), plan=pl.Series(plan), age=np.arange(600) % 50)
    rule = {"id": "one-age", "kind": "superiority", "metric": "auc"}
    outcome = tessera.bakeoff(
        rows,
        slices=["plan", "age"],
        reference_groups={"AGE": 25, "plan": "rare-plan"},
        rules=[rule | {"slice": {"column": "age", "value": 7.0}}],
        banding_policy={"list_size": 200},
        **ASKED,
    )
    by_plan, by_age = outcome.report.worth[0].groups
    assert (by_plan.reference, by_age.reference) == ("basic", "20 to under 30")
    assert "reference_group_not_found" in warned(outcome)
    assert "rare-plan" not in str(outcome.evaluation)
    ruled = outcome.report.verdict.criteria[1]
    assert (ruled.slice.value, ruled.reason) == ("7", "slice_too_thin")
    for scores, on_list in zip(("lgbm", "today"), by_plan.arms.values(), strict=True):
        listed = rows.with_columns(on=pl.col(scores).rank(descending=True) <= 200)
        recall = dict(listed.filter(churned=1).group_by("plan").agg(pl.mean("on")).rows())
        assert on_list.n_withheld_groups == 1
        assert on_list.groups[1].recall.ratio.value == pytest.approx(
            recall["gold"] / recall["basic"]
        )


def cells(values, column="age", *, reads_numbers=True):
    return SliceCells(column, pl.Series(values, dtype=pl.String), reads_numbers)


AGES = [str(each) for each in range(100)]


@pytest.mark.parametrize(
    ("column", "n_groups"),
    [
        (cells([*AGES, None]), 5),
        (cells([f"{each},5" for each in AGES]), 5),
        (cells(AGES, "birth_year"), 5),
        (cells(AGES[:20]), 20),
        (cells(AGES, "store_id"), 100),
        (cells([each.zfill(3) for each in AGES]), 100),
        (cells([*AGES, "unknown"]), 101),
        (cells(AGES, reads_numbers=False), 100),
    ],
)
def test_only_a_column_of_many_quantities_is_binned(column, n_groups):
    names, coded = column.groups
    assert len(names) == n_groups + 1
    assert [names[each] is None for each in coded.codes] == column.cells.is_null().to_list()


@pytest.mark.parametrize(
    ("value", "count"),
    [("7", 1), ("7.0", 1), ("under 13", 13), ("13 to under 15", 2), ("90 and over", 10), ("x", 0)],
)
def test_a_rule_names_a_cell_or_any_range(value, count):
    assert cells([*AGES, None]).rows_of(value).sum() == count
    assert cells(AGES, reads_numbers=False).rows_of(value).sum() == (value == "7")
