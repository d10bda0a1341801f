"""Dates that need no format, and the first instant of a day."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from tessera_core.tables.options import parse_time
from tessera_core.tables.preview import preview
from tessera_core.tables.reader import DataFile
from tests.tables.support import LIMITS, column_of, read, utc, verdicts

SPELLINGS = [
    *("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m/%d/%y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d%b%Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日"),
    *("%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y"),
]


def times(cells, **options):
    return verdicts(column_of(cells), "times", **{"timezone": "UTC"} | options)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_column_with_one_reading_needs_no_format(spelling):
    generator = random.Random(0)
    instants = [utc(2024, 1, 1) + timedelta(seconds=generator.randrange(10**8)) for _ in range(60)]
    cells = [each.strftime(spelling) for each in instants]
    expected = [datetime.strptime(each, spelling).replace(tzinfo=UTC) for each in cells]
    assert times(cells) == expected
    data = "\n".join(["x\tn", *(f"{each}\t1" for each in cells)]).encode()
    assert preview(DataFile(data, "csv", LIMITS))[0].kind == "time"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2026", "02/02/2026"], ["ambiguous_date", utc(2026, 2, 2)]),
        (["13/03/26"], ["ambiguous_date"]),
        (["13/01/2026", "01/13/2026", "01/02/2026"], ["ambiguous_date"] * 3),
        (
            ["13/01/2026", "14/01/2026", "01/15/2026"],
            [utc(2026, 1, 13), utc(2026, 1, 14), "invalid_time"],
        ),
        # A spreadsheet has swapped the dates that it could read.
        (["2026-01-03", "13/03/2026"], [utc(2026, 1, 3), "invalid_time"]),
    ],
)
def test_a_column_with_two_readings_is_not_guessed(cells, expected):
    assert times(cells) == expected


def test_the_last_row_settles_the_first_part():
    found = []
    DataFile(b"x\n" + b"01/02/2026\n" * 9 + b"13/02/2026\n", "csv", LIMITS).read_in_parts(
        columns=["x"],
        consume=lambda part: found.extend(part.times("x", timezone="UTC")),
        rows_per_part=2,
    )
    assert found == [utc(2026, 2, 1)] * 9 + [utc(2026, 2, 13)]


def test_a_column_reads_alike_without_the_row_that_settled_it():
    rest = 'id,at,spend\na,01/02/2026,"1,234"\n'
    data = (rest + 'b,13/02/2026,"0,5"\n').encode()
    layout = DataFile(data, "csv", LIMITS, read(data, "id").layout).settle_ahead()
    table = read(rest, "at", "spend", layout=layout)
    assert table.times("at", timezone="UTC").to_list() == [utc(2026, 2, 1)]
    assert table.numbers("spend").to_list() == [1.234]


@pytest.mark.parametrize(
    ("day", "zone", "expected"),
    [
        ("2026-04-24", "Africa/Cairo", utc(2026, 4, 23, 22)),  # It starts at 01:00.
        ("2026-11-01", "America/Havana", utc(2026, 11, 1, 4)),  # It has two midnights.
        ("2026-09-06", "America/Santiago", utc(2026, 9, 6, 4)),
    ],
)
def test_a_date_is_its_first_instant_where_clocks_change_at_midnight(day, zone, expected):
    for cells in ([day], pa.array([day]).cast(pa.date32())):
        assert times(cells, timezone=zone) == [expected] == [parse_time(day, zone)]


@pytest.mark.parametrize("zone", ["America/Vancouver", "Africa/Casablanca", "Australia/Lord_Howe"])
def test_files_and_flags_share_one_zone_database(zone):
    noons = [utc(2025, 1, 1, 12) + timedelta(days=day) for day in range(0, 1000, 3)]
    cells = [f"{each:%F %T}" for each in noons]
    assert times(cells, timezone=zone) == [parse_time(each, zone) for each in cells]


@pytest.mark.parametrize(("choice", "fold"), [("earlier", 0), ("later", 1)])
def test_a_repeated_hour_can_be_declared(choice, fold):
    zone = "America/New_York"
    expected = datetime(2026, 11, 1, 1, 30, fold=fold, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    assert times(["2026-11-01 01:30"], timezone=zone, repeated_hour=choice) == [expected]
