"""A download that is made in many parts is the one that is made in one."""

import numpy as np
import polars as pl
import pytest

from tessera_core.uploads import frames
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
