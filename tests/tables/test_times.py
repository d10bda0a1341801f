import random
import zoneinfo
from contextlib import suppress
from datetime import UTC, date, timedelta

import pyarrow as pa
import pytest

from tessera_core.tables.options import check_time_format, check_timezone, parse_instant
from tests.tables.support import column_of, refusal, utc, verdicts

NEW_YORK = "America/New_York"


def times(cells, **options):
    return verdicts(column_of(cells), "times", **options)


def parsed_or_none(text):
    with suppress(ValueError):
        return parse_instant(text)
    return None


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-01T14:05:00Z", "2026-03-01t14:05:00z", " 2026-03-01 14:05Z "),
        *("2026-03-01T19:35:00+05:30", "2026-03-01T13:35:00-0030", "2026-03-02T00:05:00+10"),
        *("2026-03-01 14:05:00 UTC", "2026-03-01T14:05:00.000000000-00:00"),
    ],
)
def test_rfc_3339_and_its_relatives_are_one_instant(text):
    assert times([text]) == [parse_instant(text)] == [utc(2026, 3, 1, 14, 5)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty_time"),
        ("NaT", "empty_time"),
        ("2026-03-01", "missing_timezone"),
        ("2026-03-01 14:05:09", "missing_timezone"),
        ("2026-02-29T00:00:00Z", "invalid_time"),
        ("2026-3-1T0:0:0Z", "invalid_time"),
        ("2026-03-01T24:00:00Z", "invalid_time"),
        ("2026-03-01T23:59:60Z", "invalid_time"),
        ("2026-03-01T00:00:00+24:00", "invalid_time"),
        ("2026-03-01 14:05:09 EST", "invalid_time"),
        ("0000-12-31T23:00:00-05:00", "invalid_time"),
        ("01/02/2026", "ambiguous_date"),
        ("٢٠٢٦-03-01T00:00:00Z", "invalid_time"),
        ("9999-12-31T23:00:00-05:00", "time_out_of_range"),
        ("0001-01-01T00:00:00+01:00", "time_out_of_range"),
    ],
)
def test_nothing_is_guessed(text, reason):
    assert times([text]) == [reason]
    assert parsed_or_none(text) is None


def test_cells_and_request_times_agree_on_damaged_text():
    generator = random.Random(0)
    texts = []
    for _ in range(3000):
        characters = list("2024-02-29T23:59:59.1234567+05:30")
        for _ in range(generator.randint(0, 3)):
            characters[generator.randrange(33)] = generator.choice([*"0123469-: Z", ""])
        texts.append("".join(characters))
    expected = [parsed_or_none(text) for text in texts]
    assert 500 < expected.count(None) < 2500
    assert column_of(texts).times("x").to_list() == expected


@pytest.mark.parametrize(
    "time_format",
    [
        *("%m/%d/%Y %I:%M:%S.%f %p", "%Y%m%d%H%M%S.%f"),
        *("%a, %d %B %y %T.%f %z", "%d.%b.%Y (%H|%M|%S,%f) 100%%", "%F %T.%f %Z"),
    ],
)
def test_a_time_format_undoes_strftime(time_format):
    check_time_format(time_format)
    generator = random.Random(0)
    instants = [
        utc(1969, 1, 1) + timedelta(microseconds=generator.randrange(3 * 10**15))
        for _ in range(300)
    ]
    cells = [instant.strftime(time_format) for instant in instants]
    assert times(cells, time_format=time_format, timezone="UTC") == instants


@pytest.mark.parametrize(
    ("text", "time_format", "reason"),
    [
        ("3/1/26", "%m/%d/%Y", "invalid_time"),
        ("13/1/2026", "%m/%d/%Y", "invalid_time"),
        ("2026111", "%Y%m%d", "invalid_time"),
        ("1 Marc 2026", "%d %b %Y", "invalid_time"),
        ("soon", "epoch_seconds", "invalid_time"),
        ("1772373909", "epoch_millis", "time_out_of_range"),
        ("1772373909000", "epoch_seconds", "time_out_of_range"),
        ("20260301", "epoch_seconds", "time_out_of_range"),
        ("1e300", "epoch_nanos", "time_out_of_range"),
        ("inf", "excel_serial", "time_out_of_range"),
    ],
)
def test_a_cell_that_does_not_fit_the_format_is_a_violation(text, time_format, reason):
    assert times([text], time_format=time_format, timezone="UTC") == [reason]


@pytest.mark.parametrize(
    ("cells", "time_format"),
    [
        (["1772373909.12"], "%s"),
        (["1772373909120"], "epoch_millis"),
        (["1.77237390912e+15"], "epoch_micros"),
        (pa.array([1772373909.12]), "epoch_seconds"),
        (pa.array([1772373909120000000]), "epoch_nanos"),
    ],
)
def test_epoch_counts_are_exact(cells, time_format):
    assert times(cells, time_format=time_format) == [utc(2026, 3, 1, 14, 5, 9, 120_000)]


def test_the_timezone_applies_only_to_times_without_an_offset():
    cells = ["2026-01-15", "2026-07-15 12:00", "2026-11-01T01:30:00Z"]
    expected = [utc(2026, 1, 15, 5), utc(2026, 7, 15, 16), utc(2026, 11, 1, 1, 30)]
    assert times(cells, timezone=NEW_YORK) == expected


def test_times_that_the_clocks_skip_or_repeat_are_violations():
    cells = ["2026-03-08 02:30:00", "2026-11-01 01:30:00", "9999-12-31 23:00:00"]
    expected = ["nonexistent_time", "ambiguous_time", "time_out_of_range"]
    assert times(cells, timezone=NEW_YORK) == expected
    naive = pa.array(cells).cast(pa.timestamp("ms"))
    assert times(naive, timezone=NEW_YORK) == expected


@pytest.mark.parametrize("name", ["UTC", "Asia/Kolkata", "Australia/Lord_Howe", "Etc/GMT+5"])
def test_local_times_agree_with_zoneinfo(name):
    check_timezone(name)
    noons = [utc(2026, month, 15, 12).replace(tzinfo=zoneinfo.ZoneInfo(name)) for month in (1, 7)]
    cells = [f"{noon:%F %T}" for noon in noons]
    assert times(cells, timezone=name) == [noon.astimezone(UTC) for noon in noons]


def test_a_zone_that_the_reader_lacks_is_a_refusal():
    assert refusal(times, ["2026-01-15"], timezone="Mars/Olympus").reason == "unknown_timezone"


def test_a_nanosecond_later_is_never_equal():
    text, nanoseconds = "2026-03-01T00:00:00.000000001Z", 1772323200 * 10**9 + 1
    stamps = pa.array([nanoseconds], pa.timestamp("ns", "UTC"))
    expected = [utc(2026, 3, 1, 0, 0, 0, 1)]
    assert times([text]) == [parse_instant(text)] == times(stamps) == expected
    assert times([str(nanoseconds)], time_format="epoch_nanos") == expected
    assert verdicts(column_of(stamps, use_deprecated_int96_timestamps=True), "times") == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("int96", [False, True])
def test_zoned_parquet_timestamps_need_no_option(unit, int96):
    instants = [utc(2026, 3, 1, 14, 5, 9), utc(1950, 1, 1)]
    stamps = pa.array([*instants, None], pa.timestamp(unit, "+05:30"))
    table = column_of(stamps, use_deprecated_int96_timestamps=int96)
    assert verdicts(table, "times", timezone=NEW_YORK) == [*instants, "empty_time"]


def test_parquet_dates_need_a_timezone():
    dates = pa.array([date(2026, 3, 1)])
    assert times(dates) == ["missing_timezone"]
    assert times(dates, timezone=NEW_YORK) == [utc(2026, 3, 1, 5)]


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([2**63 - 1, -(2**63)], pa.timestamp("ms")),
        pa.array([2**63 - 1, -(2**63)], pa.timestamp("us", "UTC")),
        pa.array([2**31 - 1, -(2**31)], pa.date32()),
    ],
)
def test_infinite_parquet_times_do_not_wrap_around(cells):
    assert times(cells, timezone=NEW_YORK) == ["time_out_of_range"] * 2


@pytest.mark.parametrize("name", ["", "utc", "Mars/Olympus", "../etc", "localtime", "a\0", "+01"])
def test_an_unknown_timezone_is_refused(name):
    with pytest.raises(ValueError, match="IANA"):
        check_timezone(name)


@pytest.mark.parametrize(
    "time_format",
    [
        *(
            "",
            "yyyy-MM-dd",
            "%Y",
            "%Y-%m %H",
            "%F %",
            "%F %Q",
            "%F %Y",
            "%F %I:%M",
            "%F %H %p",
            "%F %M",
        ),
        *("%F\0", "%F\ud800", "%F" + "x" * 100),
    ],
    ids=ascii,
)
def test_a_format_that_does_not_spell_one_time_is_refused(time_format):
    with pytest.raises(ValueError, match="time"):
        check_time_format(time_format)


def test_any_accepted_format_can_be_applied():
    generator = random.Random(0)
    pieces = [*"%.,:-#3f ()[]\\$^é", *(f"%{letter}" for letter in "aHIpMSTfzZ%")]
    applied = 0
    for _ in range(300):
        time_format = "%F" + "".join(generator.choices(pieces, k=4))
        try:
            check_time_format(time_format)
        except ValueError:
            continue
        assert times(["?"], time_format=time_format) == ["invalid_time"]
        applied += 1
    assert applied > 30


def test_plain_spellings_read_as_request_times_do():
    generator = random.Random(0)
    zones = ["Z", "+00", "-08", "+0530", "-0030", "-00:30", "+23:59", " UTC", "", "+24:00"]
    texts = []
    for _ in range(3000):
        instant = utc(1000, 1, 1) + timedelta(seconds=generator.randrange(7 * 10**10))
        fraction = f".{generator.randrange(10**7):07}"[: generator.choice([0, 2, 4, 7, 8])]
        texts.append(f"{instant:%F{generator.choice('T ')}%T}{fraction}{generator.choice(zones)}")
    assert column_of(texts).times("x").to_list() == [parsed_or_none(text) for text in texts]


@pytest.mark.parametrize("zone", ["", "Z"])
@pytest.mark.parametrize(
    "day", ["1900-02-29", "2026-04-31", "2026-13-01", "2026-00-10", "2026-01-00"]
)
def test_a_day_that_does_not_exist_spoils_only_its_own_cell(day, zone):
    cells = [f"{day}T00:00:00{zone}", f"2000-02-29T00:00:00{zone}"]
    assert times(cells, timezone="UTC") == ["invalid_time", utc(2000, 2, 29)]
