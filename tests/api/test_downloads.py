"""A download that is made in many parts is the one that is made in one."""

import numpy as np
import polars as pl
import pytest
from django.core.paginator import Paginator

from tessera_core.pages.lists import PAGE_SIZE
from tessera_core.uploads import frames
from tessera_flows.suites.pages.comparisons import _one_sheet
from tests.client import HALF
from tests.orders import day, orders
from tests.shop import csv


@pytest.fixture
def require_same_in_parts(api, monkeypatch):
    def require(path, **query):
        def both():
            return api.download(path, **query), api.request("GET", path, params=query).text

        table, text = both()
        monkeypatch.setattr(frames, "CELLS_PER_PART", 40)
        monkeypatch.setattr(frames, "_FEWEST_ROWS_PER_PART", 11)
        in_parts = both()
        assert table.height > 40
        assert (in_parts[0].schema, in_parts[0].rows()) == (table.schema, table.rows())
        assert in_parts[1] == text

    return require


def test_targets_of_several_labels_with_their_features(api, require_same_in_parts):
    source = api.events(csv(orders(0)), values=["amount"])
    labels = [
        api.derived_label(source, name, horizon_days=10, anchors={"at": list(map(str, days))})
        for name, days in {"any": [day(2), day(40)], "count": [day(20), day(30), day(40)]}.items()
    ]
    dataset = api.build(labels, split=HALF)
    require_same_in_parts(f"datasets/{dataset['dataset_id']}/targets", split="train")


def test_changes_between_runs_that_share_only_some_cases(api, require_same_in_parts):
    rng, runs = np.random.default_rng(0), {}
    for side, ids in {"candidate": range(100, 200), "baseline": range(140, 250)}.items():
        cases = pl.DataFrame({"case_id": ids, "ok": rng.integers(0, 2, len(ids))})
        run = api.create("case-runs", {"upload_id": api.upload(csv(cases))})["run_id"]
        runs[f"{side}_run_id"] = api.wait(f"case-runs/{run}")["run_id"]
    policy = "{version: 1, rules: [{id: better, kind: superiority, metric: ok}]}"
    comparison = api.create("comparisons", runs | {"policy": policy})["comparison_id"]
    api.wait(f"comparisons/{comparison}")
    require_same_in_parts(f"comparisons/{comparison}/changes")


def test_frames_out_of_order_are_not_aligned_wrongly():
    parts = iter([pl.DataFrame({"id": ["b", "c"]}), pl.DataFrame({"id": ["a"]})])
    with pytest.raises(ValueError, match="not in the order"):
        list(frames.aligned([parts], "id"))


@pytest.mark.parametrize("rows", [0, 1, 40, 41, 1000])
def test_a_sort_in_parts_is_the_stable_sort(monkeypatch, rows):
    monkeypatch.setattr(frames, "CELLS_PER_PART", 40)
    gains = np.random.default_rng(0).choice([-1.5, 2, np.inf, np.nan], rows)
    whole = pl.DataFrame({"gain": gains}).fill_nan(None).with_row_index()
    parts = (whole[at : at + 30] for at in range(0, rows + 31, 30))
    expected = whole.sort("gain", nulls_last=True, maintain_order=True).drop("gain")
    assert pl.concat(frames.sorted_parts(parts, "gain")).equals(expected)


@pytest.mark.parametrize("size", [7, PAGE_SIZE, 1000])
@pytest.mark.parametrize("number", [None, "2", "4", "9", "0", "x"])
def test_a_page_of_changes_is_that_of_the_whole(size, number):
    whole = pl.DataFrame({"change": ["worse", "better", "better"] * (PAGE_SIZE + 1)})
    whole = whole.with_row_index()
    sheet, rows, counts = _one_sheet(whole.iter_slices(size), number)
    assert rows == list(Paginator(whole.to_dicts(), PAGE_SIZE).get_page(number))
    assert (sheet.paginator.num_pages, counts["worse"]) == (4, PAGE_SIZE + 1)
