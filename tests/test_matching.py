"""The point-in-time join, against a loop that anyone can check by eye."""

import random
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from comparators.matching import Leak, match
from comparators.scores import FileScores, RowKeys
from tessera_core.tables.layout import Layout

DAYS = [datetime(2026, 3, day, tzinfo=UTC) for day in range(1, 7)]


def by_hand(targets, rows, until):
    last = dict(targets)  # They are sorted, so each entity keeps its latest.
    known = [(number, *row) for number, row in enumerate(rows, start=1) if row[0] in last]
    kept = [
        (number, entity, as_of, score)
        for number, entity, as_of, score in known
        if until is None or as_of <= (last[entity] if until == "last_target" else until)
    ]
    leaks = [(number, entity) for number, entity, as_of, _ in kept if as_of > last[entity]]
    scores = []
    for entity, time in targets:
        earlier = {as_of: score for _, who, as_of, score in kept if who == entity and as_of <= time}
        scores.append(earlier[max(earlier)] if earlier else None)
    return leaks, scores, len(rows) - len(known), len(known) - len(kept)


@pytest.mark.parametrize("until", [None, "last_target", DAYS[2]])
def test_the_join_equals_a_plain_loop(until):
    outcomes = set()
    for seed in range(150):
        choose = random.Random(seed)
        keys = [(entity, day) for entity in ("7", "07", "é", "z") for day in DAYS]
        targets = sorted(choose.sample(keys, choose.randint(1, 12)))
        rows = [
            (*key, choose.choice([None, *range(9)]))
            for key in choose.sample(keys, choose.randint(1, 10))
        ]
        rows += choose.sample(rows, 1)
        schema = {"entity": pl.String, "as_of": pl.Datetime("us", "UTC"), "score": pl.Float64}
        file = pl.DataFrame(rows, schema, orient="row")
        leaks, scores, without_target, set_aside = by_hand(targets, rows, until)
        outcomes.add(bool(leaks))
        try:
            found = match(
                pl.DataFrame(targets, ["entity", "time"], orient="row"),
                FileScores(RowKeys(file.drop("score")), {"score": file["score"]}, Layout(), []),
                as_of_until=until.isoformat() if isinstance(until, datetime) else until,
            )
        except Leak as leak:
            found = leak
        if leaks:
            assert (found.listed, found.count) == (leaks, len(leaks))
        else:
            np.testing.assert_array_equal(found.aligned("score"), np.array(scores, dtype=float))
            assert (found.n_rows_without_target, found.n_rows_set_aside) == (
                without_target,
                set_aside,
            )
    assert outcomes == ({False} if until == "last_target" else {False, True})
