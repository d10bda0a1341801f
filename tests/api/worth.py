"""A shop with regions, and its reports on slices and money."""

import numpy as np

from tests.client import EVERYONE, label_body
from tests.shop import csv, valid_report

MONEY = {"value_per_positive": 30, "cost_per_contact": 8}
N = 900
REGIONS = np.resize(np.array(["north", "south", None]), N)


def on_slice(value, kind="non_inferiority"):
    part = {"column": "region", "value": value}
    return {"id": value, "kind": kind, "metric": "auc", "margin": 0.1, "slice": part}


def report_of(api, shop, old, new=None, *, columns=None, task="binary", **terms):
    columns = {"region": REGIONS.tolist()} | (columns or {})
    source = api.source()
    api.add_file(source, csv(shop.outcomes(**columns)))
    body = label_body(source) | {"task": task}
    body["source"]["slice_columns"] = sorted(set(columns) - {"outcome"})
    label = api.create("labels", body)["label_id"]
    request = {
        "protocol_id": api.protocol([label], [api.comparator(csv(old), name="old")], **terms),
        "dataset_id": api.build([label], split=EVERYONE)["dataset_id"],
    }
    if new is not None:
        request["model_id"] = api.model(csv(new), name="new")
    return valid_report(api, api.evaluate(**request))


def backwards_in_the_south(shop):
    scores = shop.scores(3)["score"].to_numpy()
    return shop.scored(np.where(REGIONS == "south", 1 - scores, scores))
