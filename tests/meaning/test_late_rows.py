"""Rows that come just too late for their targets, and rivals that are only refreshed slowly."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from comparators.matching import match
from comparators.scores import FileScores, RowKeys
from evaluations.score_doubts import late_rows
from tests.command import tessera
from tests.meaning.people import FILES, START, People, criteria, on, warnings

MONTHS = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334]
ENTITIES = 400


def late_count(targets, rows):
    """Each is the days that everyone shares, or a function from a generator to one entity's."""
    random = np.random.default_rng(0)

    def frame(days, name):
        pairs = [
            (f"{entity:04}", START + timedelta(days=float(day)))
            for entity in range(ENTITIES)
            for day in sorted(days(random) if callable(days) else days)
        ]
        return pl.DataFrame(pairs, schema=["entity", name], orient="row")

    scores = FileScores(RowKeys(frame(rows, "as_of")), {}, None, [])
    late = late_rows(match(frame(targets, "time"), scores, as_of_until="last_target"))
    return late.count if late else 0


@pytest.mark.parametrize(
    ("targets", "rows", "late_times"),
    [
        ([0, 90, 181], [0, 91, 181], 1),
        ([0, 90, 181], [0, 97, 181], 1),
        (MONTHS, [day + (day == 120) for day in MONTHS], 1),
        (MONTHS, [day + 7 * (day == 59) for day in MONTHS], 1),
        (range(0, 70, 7), [day + 2 * (day == 21) for day in range(0, 70, 7)], 1),
        (range(10), [day + 0.4 * (day == 4) for day in range(10)], 1),
        (MONTHS, [day - 2 + 3 * (day == 120) for day in MONTHS], 1),
        (MONTHS, [day + 0.25 for day in MONTHS], 11),
        (MONTHS, [day + 2 for day in MONTHS], 11),
        (range(0, 70, 7), range(1, 71, 7), 9),
        (range(10), [day + 0.1 for day in range(10)], 9),
        ([0, 90, 181], [2, 92, 181], 1),
        ([0, 31], [0, 36], 1),
        (MONTHS[:4], [0, 36, 64, 90], 2),
        ([90], [59.25, 90.25], 1),
        ([0, 90], [0, 90 + 1e-8], 1),
    ],
)
def test_rows_that_just_miss_their_targets_are_late(targets, rows, late_times):
    assert late_count(targets, rows) == late_times * ENTITIES


def test_one_late_group_of_entities_is_enough():
    assert late_count([0, 90], lambda random: [0, 90 + (random.random() < 0.1)]) > 0


@pytest.mark.parametrize(
    ("targets", "rows"),
    [
        *((range(start, 330, 7), MONTHS) for start in range(7)),
        *((range(start, start + 28, 7), MONTHS) for start in range(2, 30, 3)),
        (range(0, 330, 14), MONTHS),
        (range(90), MONTHS),
        ([0, 31, 52], MONTHS),
        ([22, 29, 36], MONTHS),
        (range(0, 140, 7), range(0, 140, 10)),
        (MONTHS, [day for day in MONTHS if day != 120]),
        (MONTHS[1:], [day + 14 for day in MONTHS]),
        (MONTHS[1:], [day + 4 for day in MONTHS]),
        (MONTHS, [0, 90, 181, 273]),
        (MONTHS[1:], range(0, 340, 7)),
        ([90, 181], [day + 0.1 for day in range(80, 190)]),
        (lambda random: random.uniform(0, 330, 3), MONTHS),
        (MONTHS[1:], lambda random: random.uniform(0, 30) + np.arange(0, 360, 30)),
        (MONTHS[3:], lambda random: random.uniform(0, 360, 12)),
        (MONTHS[3:], lambda random: np.cumsum(random.lognormal(2, 1.5, 40))),
    ],
)
def test_a_refresh_that_ignores_the_targets_is_not_late(targets, rows):
    assert late_count(targets, rows) == 0


def shifted(table, day, **by):
    moved = pl.col("scored_at") + timedelta(**by)
    return table.with_columns(
        scored_at=pl.when(pl.col("scored_at") == on(day)[0]).then(moved).otherwise("scored_at")
    )


@pytest.mark.parametrize("command", ["bakeoff", "backtest"])
def test_the_same_scores_dated_late_are_not_beaten(command):
    people = People(300, on(0, 90, 181))
    scores = people.table(score=people.chances(0.3))
    people.write(new=scores, old=shifted(scores, 90, days=1))
    line = FILES.replace("bakeoff", command)
    ran = tessera(line)
    assert (ran.code, "old is late for 300 of the 900 targets" in ran.out) == (3, True)
    [[grace, as_dated]] = ran.remedies
    assert [tessera(f"{line} {flags}").code for flags in (grace, as_dated)] == [1, 0]


def test_no_grace_is_offered_that_is_too_long_to_give():
    people = People(300, on(0, 90, 181))
    scores = people.table(score=people.chances(0.3))
    people.write(new=scores, old=shifted(scores, 90, days=14))
    ran = tessera(f"{FILES} --check")
    assert (ran.code, ran.remedies) == (2, [["--set old.as_of_grace_hours=0"]])


def test_every_row_is_accounted_for_and_staleness_is_told_by_share():
    people = People(300, on(0, 90, 181))
    scores = people.table(score=people.chances(0.3))
    strangers = scores.head(7).with_columns(customer_id="X" + pl.col("customer_id"))
    later = scores.filter(scored_at=on(181)[0]).head(20).with_columns(scored_at=on(300)[0])
    people.write(new=scores, old=pl.concat([shifted(scores, 90, days=40), strangers, later]))
    ran = tessera(f"{FILES} --set old.as_of_until=last_target --json")
    [counts] = ran.json["report"]["comparators"][0]["labels"]
    kinds = ("n_rows_unused", "n_rows_without_target", "n_rows_set_aside")
    assert [counts[kind] for kind in kinds] == [300, 7, 20]
    assert counts["median_score_age_seconds"] == 0
    assert "for 33.3% of the targets: typically 90 days old" in warnings(ran)["stale_scores"]
    assert criteria(ran)["auc"]["decision"] == "PASS"


def test_setting_late_rows_aside_does_not_hide_that_they_were_late():
    people = People(300, on(0, 90))
    scores = people.table(score=people.chances(0.3))
    people.write(new=scores, old=shifted(scores, 90, hours=6))
    assert tessera(FILES).remedies[0][0] == "--set old.as_of_grace_hours=6"
    ran = tessera(f"{FILES} --set old.as_of_until=last_target --json")
    assert (ran.code, criteria(ran)["auc"]["reason"]) == (3, "late_scores")


def test_a_grace_is_never_silent_and_lets_no_later_row_in():
    people = People(300, on(0))
    people.write(new=shifted(people.table(score=people.chances(0.3)), 0, hours=5))
    assert tessera(f"{FILES} --set new.as_of_grace_hours=4").code == 2
    ran = tessera(f"{FILES} --set new.as_of_grace_hours=5 --json")
    assert "300 targets took a score of new" in warnings(ran)["scores_after_targets"]


def test_a_graced_row_makes_no_timely_one_stale():
    people = People(300, on(0))
    people.write(old=shifted(people.table(score=people.chances(2.5)), 0, days=3))
    ran = tessera(f"{FILES} --set old.as_of_grace_hours=72 --json")
    assert "stale_scores" not in warnings(ran)
