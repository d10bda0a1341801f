"""The reader's refusals and our own exports, through the command."""

from pathlib import Path

import polars as pl
import pytest

from tessera_core.tables.writing import write_table
from tests.command import tessera
from tests.meaning.people import FILES, People, criteria


def test_events_take_the_same_options():
    rows = [f'C{n},0{month}/03/2025 10:00,"1,{n + 100}"' for n in range(300) for month in (1, 2)]
    rows += [f"C{n},05/05/2025 10:00,7" for n in range(0, 300, 2)] + ["C0,12/12/2025 10:00,7"]
    pl.Series(["customer_id,ordered_at,amount", *rows]).to_frame().write_csv(
        "orders.csv", include_header=False, quote_style="never"
    )
    line = "bakeoff --events orders.csv --churn-days 90 --at 2025-04-01 --check"
    line += " --set events.values=amount"
    refused = tessera(line)
    assert len(refused.remedies) == 3, refused.err
    ran = tessera(f"{line} {' '.join(choices[0] for choices in refused.remedies)}")
    assert "events:" not in ran.err.replace("Chose for events:", ""), ran.err


def test_scores_made_from_exported_ids_cover_their_targets():
    people = People()
    people.keys = people.keys.with_columns(customer_id="-" + pl.col("customer_id"))
    people.write()
    expected = criteria(tessera(f"{FILES} --json"))
    scores = pl.read_csv("new.csv")
    with Path("new.csv").open("wb") as file:
        write_table([scores], file, file_format="csv")
    assert "'-C00000" in Path("new.csv").read_text()
    assert criteria(tessera(f"{FILES} --json")) == expected


@pytest.mark.parametrize("outcome", ["churned", "spend"])
def test_a_row_of_totals_is_no_target(outcome):
    people = People()
    labels = people.table(churned=people.churned, spend=people.chances(0) * 100)
    totals = labels.sum().with_columns(customer_id=pl.lit("Grand Total"))
    people.write(labels=pl.concat([labels, totals]))
    ran = tessera(f"{FILES} --label {outcome}")
    assert (ran.code, ran.remedies) == (2, [])
    assert "row 601" in ran.err
    assert "looks like totals" in ran.err
