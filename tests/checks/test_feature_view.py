import math
import re
from itertools import pairwise

import numpy as np
import pytest

from tessera_core.datasets.feature_view import compute_features, feature_names

DAY = 86_400_000_000
TYPES, VALUES = ["view", "buy"], ["units", "amount"]
NAMES = feature_names(TYPES, VALUES)
WINDOWS = {f"{days}d": days for days in (1, 7, 30, 90, 180, 365)} | {"all": math.inf}


def random_time(rng):
    """On a coarse grid around 1970, so that events tie and lie on cutoffs and window edges."""
    return int(rng.integers(-60, 60) * rng.choice([DAY // 2, DAY, 5 * DAY]) + rng.choice([0, 0, 1]))


def random_events(rng, count):
    """(time, type, units, amount), with amounts large enough to swamp a running float sum."""
    events = [
        (
            random_time(rng),
            int(rng.integers(-1, len(TYPES))),
            float(rng.integers(0, 3)),
            float(rng.choice([1e15, -1e15, rng.normal(), 1e-6], p=[0.05, 0.05, 0.8, 0.1])),
        )
        for _ in range(count)
    ]
    return sorted(events)


def features_of(histories, targets, max_events):
    events = [event for history in histories for event in history]
    return compute_features(
        starts=np.cumsum([0, *map(len, histories)]),
        times=np.array([event[0] for event in events], np.int64),
        types=np.array([event[1] for event in events], np.int16),
        values=np.array([event[2:] for event in events]).reshape(-1, len(VALUES)).T,
        n_types=len(TYPES),
        entities=np.array([entity for entity, _ in targets], np.int64),
        cutoffs=np.array([cutoff for _, cutoff in targets], np.int64),
        max_events=max_events,
    )


def obvious_features(history, cutoff, max_events):
    seen = [event for event in history if event[0] < cutoff][-max_events:]
    found = {}
    groups = {"": seen} | {
        f"_of_{name}": [event for event in seen if event[1] == code]
        for code, name in enumerate(TYPES)
    }
    for suffix, events in groups.items():
        if events:
            found[f"days_since_last_event{suffix}"] = (cutoff - events[-1][0]) / DAY
        for window, days in WINDOWS.items():
            inside = [event for event in events if cutoff - event[0] <= days * DAY]
            found[f"event_count_{window}{suffix}"] = len(inside)
            for place, value in enumerate(VALUES, start=2):
                found[f"sum_{window}_{value}{suffix}"] = math.fsum(e[place] for e in inside)
    if seen:
        times = [event[0] for event in seen]
        gaps = [(later - earlier) / DAY for earlier, later in pairwise(times)]
        found |= zip(["last_gap_days", "previous_gap_days"], reversed(gaps), strict=False)
        found["days_since_first_event"] = (cutoff - times[0]) / DAY
        found["days_from_first_to_last_event"] = sum(gaps)
        found["active_days"] = len({time // DAY for time in times})
        calendar = range(times[0] // DAY, (cutoff - 1) // DAY + 1)
        found["active_day_share"] = found["active_days"] / len(calendar)
        if gaps:
            found["mean_gap_days"] = np.mean(gaps)
        if any(gaps):
            found["silence_in_mean_gaps"] = found["days_since_last_event"] / np.mean(gaps)
        for place, value in enumerate(VALUES, start=2):
            found[f"mean_{value}"] = found[f"sum_all_{value}"] / len(seen)
            found[f"last_value_{value}"] = seen[-1][place]
    return [found.get(name, math.nan) for name in NAMES]


@pytest.mark.parametrize("max_events", [1, 2, 7, 1024])
def test_features_equal_the_obvious_ones(max_events):
    rng = np.random.default_rng(max_events)
    histories = [random_events(rng, count) for count in (40, 0, 1, 2, 3, 80, 10, 25)]
    targets = sorted((int(rng.integers(len(histories))), random_time(rng)) for _ in range(200))
    for place in (0, 50, 51, 203):
        targets.insert(place, (-1, 0))

    expected = [
        obvious_features(histories[entity] if entity >= 0 else [], cutoff, max_events)
        for entity, cutoff in targets
    ]

    np.testing.assert_allclose(features_of(histories, targets, max_events), expected, rtol=2e-7)


@pytest.mark.parametrize("seed", range(10))
def test_events_at_or_after_a_cutoff_change_no_feature(seed):
    rng = np.random.default_rng(seed)
    history = random_events(rng, 60)
    cutoff = history[rng.integers(60)][0]
    past = [event for event in history if event[0] < cutoff]
    future = history[len(past) :]
    other_futures = [
        [],
        future[1:],
        [(time, 0, 9.0, 1e15) for time, *_ in future],
        [(cutoff, 1, 5.0, -1e15), *future],
        [event for event in random_events(rng, 200) if event[0] >= cutoff],
    ]
    targets = [(0, cutoff - 40 * DAY), (0, cutoff), (0, cutoff + 40 * DAY)]

    before = features_of([history], targets, 16)[:2]

    for other in other_futures:
        assert features_of([past + other], targets, 16)[:2].tobytes() == before.tobytes()


def test_other_entities_other_targets_and_dropped_events_change_no_bit():
    rng = np.random.default_rng(0)
    histories = [random_events(rng, 100) for _ in range(3)]
    targets = [(entity, event[0] + 1) for entity in range(3) for event in histories[entity]]

    together = features_of(histories, targets, 8)

    for row, (entity, cutoff) in zip(together, targets, strict=True):
        latest = [event for event in histories[entity] if event[0] < cutoff][-8:]
        assert features_of([latest], [(0, cutoff)], 8).tobytes() == row.tobytes()


def test_events_need_no_types_and_no_values():
    features = compute_features(
        starts=np.array([0, 2]),
        times=np.array([0, 3 * DAY]),
        types=np.array([-1, -1], np.int16),
        values=np.empty((0, 2)),
        n_types=0,
        entities=np.array([0]),
        cutoffs=np.array([8 * DAY]),
        max_events=10,
    )

    named = dict(zip(feature_names([], []), features[0], strict=True))
    assert (named["days_since_last_event"], named["event_count_7d"]) == (5, 1)


def test_a_partition_may_be_empty():
    assert features_of([], [], 5).shape == (0, len(NAMES))


def test_names_are_unique_words_whatever_users_call_things():
    types = ["a b", "a_b", "A-B", "a_b_2", "", '=[{"x"}]', "é" * 500]
    names = feature_names(types, ["gap_days", "x", "x_of_a_b", "X", "^.*$"])

    assert len({name.casefold() for name in names}) == len(names)
    assert all(re.fullmatch(r"[a-z]+_\w{1,120}", name) for name in names)
