import numpy as np
import polars as pl
import pytest

from tessera_core.tables.id_order import in_id_order, places_among

PIECES = ["", "a", "b", "\0", "é", "ê", "12345678", "1234567", "￿", "😀"]


def some_ids(seed):
    random = np.random.default_rng(seed)
    prefix, count = ["", "cust-", "é" * 9][seed % 3], random.integers(0, 60)
    pieces = random.integers(len(PIECES), size=(count, 1 + seed % 4))
    return pl.Series(
        [prefix + "".join(PIECES[at] for at in row) for row in pieces], dtype=pl.String
    )


@pytest.mark.parametrize("seed", range(24))
def test_it_is_the_order_of_a_stable_sort_by_bytes(seed):
    ids = some_ids(seed)
    then = pl.Series(np.random.default_rng(seed).integers(-2, 1 + seed % 2 * 2**60, len(ids)))
    for second in (then, then * 0):
        order, ordered = in_id_order(ids, second)
        expected = sorted(range(len(ids)), key=lambda row: (ids[row].encode(), second[row]))
        assert order.tolist() == expected
        assert ordered.to_list() == ids.sort().to_list()

    ours, others = (some_ids(each).unique().sort() for each in (seed, seed + 12))
    known = others.to_list()
    assert places_among(ours, others).tolist() == [
        known.index(e) if e in known else -1 for e in ours
    ]
