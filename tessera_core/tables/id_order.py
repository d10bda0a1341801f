"""Puts rows in the order of their ids, as integers, which sort several times as fast as text."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metrics_core.arrays import Flags, Integers, run_ends

_WORD = 8
_IDS_AT_ONCE = 1 << 16  # They stay in the processor's cache.
# By how many of a word's bytes belong to the id.
_MASKS = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(_WORD + 1)], dtype=np.uint64)


def in_id_order(ids: pl.Series, then: pl.Series | None = None) -> tuple[Integers, pl.Series]:
    """The rows by id, then by these integers, then by position; and the ids in that order.

    It is the order of polars' own sort, which is that of UTF-8 bytes. No id may be null.
    """
    if ids.is_empty():
        return np.arange(0), ids
    words = _telling_words(ids)
    ids, order = ids.rechunk(), np.argsort(words)  # Picking from one piece is ten times as fast.
    ordered, ends_word = ids.gather(order), run_ends(words.take(order))
    if ends_word.all():
        return order, ordered
    if (is_mixed := _in_runs_with(ends_id(ordered) & ~ends_word, ends_word)).any():
        places = np.flatnonzero(is_mixed)
        order[places] = order[places[ordered.gather(places).arg_sort().to_numpy()]]
        ordered = ids.gather(order)
    number = run_numbers(ends_id(ordered))
    if then is not None and then.min() != then.max():
        values = then.to_numpy()[order]
        distinct = np.sort(then.unique().to_numpy())
        keys = number * len(distinct) + np.searchsorted(distinct, values)
        within = np.argsort(keys)
        order, number = order[within], run_numbers(run_ends(keys[within]))
    return np.sort(number << 32 | order) & 0xFFFFFFFF, ordered


def by_entity_then(rows: pl.DataFrame, time: str) -> pl.DataFrame:
    order, _ = in_id_order(rows["entity"], rows[time].to_physical())
    return rows.rechunk()[order]


def ends_id(ordered: pl.Series) -> Flags:
    """Whether each row is the last of its id."""
    return np.append((ordered[:-1] != ordered[1:]).to_numpy(), True)[: len(ordered)]


def run_numbers(ends: Flags) -> Integers:
    return np.arange(len(ends)) if ends.all() else np.cumsum(ends) - ends


def places_among(ids: pl.Series, others: pl.Series) -> Integers:
    """Where each id is among the others, or -1. Both are distinct, and in order."""
    if ids.equals(others):
        return np.arange(len(ids))
    order, ordered = in_id_order(pl.concat([others, ids], rechunk=True))
    seconds = np.flatnonzero(~ends_id(ordered)) + 1
    places = np.full(len(ids), -1)
    places[order[seconds] - len(others)] = order[seconds - 1]
    return places


def utf8_of(texts: pl.Series) -> tuple[Integers, bytes]:
    """Each text's length in bytes, and all of them end to end."""
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    return lengths, texts.str.join("").cast(pl.Binary).item()


def _telling_words(ids: pl.Series) -> NDArray[np.uint64]:
    """Each id's first eight bytes after those that all share, as a number."""
    first, last = (cast(str, each).encode() for each in (ids.min(), ids.max()))
    shared = next((at for at, byte in enumerate(first) if byte != last[at]), len(first))
    words = np.empty(len(ids), dtype=np.uint64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        lengths, text = utf8_of(ids.slice(start, _IDS_AT_ONCE))
        at_each_byte = np.ndarray(len(text) + 1, ">u8", text + bytes(_WORD), strides=(1,))
        found = at_each_byte[np.cumsum(lengths) - lengths + shared]
        words[start : start + _IDS_AT_ONCE] = found & _MASKS.take(lengths - shared, mode="clip")
    return words


def _in_runs_with(marked: Flags, ends: Flags) -> Flags:
    number = run_numbers(ends)
    has_one = np.zeros(number[-1] + 1, dtype=np.bool_)
    has_one[number[marked]] = True
    return has_one[number]
