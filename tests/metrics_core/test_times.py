"""Times mean the same in every container."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from metrics_core import grade

pytestmark = pytest.mark.filterwarnings("error")

BERLIN = ZoneInfo("Europe/Berlin")
DATES = [date(2026, 3, 1), date(1969, 1, 1), date(1969, 1, 1), date(2026, 3, 1)]
NAIVE = [datetime.fromisoformat(str(day)) for day in DATES]
IN_UTC = [moment.replace(tzinfo=UTC) for moment in NAIVE]
IN_BERLIN = [moment.astimezone(BERLIN) for moment in IN_UTC]


def graded(times):
    return grade([1, 0, 1, 0], {"a": [0.9, 0.8, 0.1, 0.2]}, entities=list("xxyy"), times=times)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (DATES, "us"),
        (NAIVE, "us"),
        (IN_BERLIN, "us"),
        (DATES[:2] + NAIVE[2:], "us"),
        (IN_UTC[:2] + IN_BERLIN[2:], "us"),
        (list(pd.Series(IN_BERLIN)), "us"),
        (pd.Series(DATES), "us"),
        (pd.Series(NAIVE).dt.as_unit("s"), "s"),
        (pd.Series(IN_BERLIN).dt.as_unit("ns"), "ns"),
        (pd.DatetimeIndex(IN_BERLIN).as_unit("ms"), "ms"),
        (pd.Series(IN_UTC, dtype="timestamp[us, tz=Europe/Berlin][pyarrow]"), "us"),
        (pl.Series(DATES), "D"),
        (pl.Series(NAIVE), "us"),
        (pl.Series(IN_UTC).dt.convert_time_zone("Europe/Berlin"), "us"),
    ],
)
def test_dates_and_datetimes_are_read_as_instants(times, unit):
    early, late = np.array(DATES[2:], f"datetime64[{unit}]").astype(int).tolist()
    result = graded(times)
    assert result.auc_by_time("a") == {early: 0.0, late: 1.0}
    assert result.metric("a", "precision@list").value == 1


def test_the_hour_that_a_clock_repeats_is_two_times():
    first, second = (datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=fold) for fold in (0, 1))
    assert list(graded([second, first, first, second]).auc_by_time("a").values()) == [0.0, 1.0]


@pytest.mark.parametrize(
    ("times", "complaint"),
    [
        (NAIVE[:2] + IN_UTC[2:], "all have a time zone"),
        ([*DATES[:3], None], "missing value"),
        ([*NAIVE[:3], pd.NaT], "missing value"),
        (pd.Series([*IN_BERLIN[:3], None]), "missing value"),
        (pl.Series([*IN_UTC[:3], None]), "missing value"),
        ([*DATES[:3], 5], "must hold"),
        ([str(day) for day in DATES], "must hold"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(times, complaint):
    with pytest.raises(ValueError, match=complaint):
        graded(times)
