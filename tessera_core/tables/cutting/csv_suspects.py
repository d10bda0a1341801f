"""Narrows a CSV file down, by a byte search, to the records that could hold one of a few ids."""

from collections.abc import Sequence

import numpy as np

from tessera_core.tables.cutting.spans import Offsets

# Past this, parsing every record costs less than searching for each id.
_MOST_NEEDLES = 4
_CHUNK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 16
_RARE = 10  # Records for each that has a needle.


class Needles:
    """Quotes are left out of the search, since "ab"c spells abc."""

    def __init__(self, ids: Sequence[str], *, in_any_case: bool = False) -> None:
        needles = [text.encode() for text in ids[: _MOST_NEEDLES + 1]]
        is_simple = all(each.splitlines() == [each] and b'"' not in each for each in needles)
        # An email address is named in any case, and only ASCII's can be ignored in bytes.
        caseless = [each for each in needles if in_any_case or b"@" in each]
        self._ignores_case = any(each.lower() != each.upper() for each in caseless)
        if self._ignores_case:
            needles = [each.lower() for each in needles]
        is_simple &= all(map(bytes.isascii, caseless))
        exponents = [b"e+", b"E+"] if any(map(bytes.isdigit, needles)) else []  # 100000 as 1e+05
        self._needles = needles + exponents if is_simple and len(needles) <= _MOST_NEEDLES else None

    @classmethod
    def rarest(cls, choices: Sequence[Sequence[str]], data: bytes) -> "Needles | None":
        """One piece of each id, in any case, if the start of the file shows that to be of use."""
        if len(choices) > _MOST_NEEDLES:
            return None
        sample = data[:_SAMPLE_BYTES].lower()
        counted = [min((sample.count(each.encode()), each) for each in own) for own in choices]
        needles = cls([piece for _, piece in counted], in_any_case=True)
        is_rare = _RARE * sum(count for count, _ in counted) <= sample.count(b"\n")
        return needles if is_rare and needles._needles is not None else None

    def may_be_in(self, text: bytes) -> bool:
        if self._needles is None:
            return True
        if b'"' not in text and not self._ignores_case:
            return any(needle in text for needle in self._needles)
        overlap = max(map(len, self._needles), default=0)
        chunk = b""
        for start in range(0, len(text), _CHUNK_BYTES):
            chunk = chunk[-overlap:] + text[start : start + _CHUNK_BYTES].translate(None, b'"')
            if self._ignores_case:
                chunk = chunk.lower()
            if any(needle in chunk for needle in self._needles):
                return True
        return False

    def places(self, block: bytes) -> Offsets | None:
        """The offsets at which an id starts, or None if any record could hold one."""
        if self._needles is None:
            return None
        if self._ignores_case:
            block = block.lower()
        unquoted = block.translate(None, b'"') if b'"' in block else None
        places = [np.empty(0, np.int64)]
        for needle in self._needles:
            gaps = np.fromiter(map(len, block.split(needle)), np.int64)[:-1]
            if unquoted and unquoted.count(needle) != len(gaps):
                return None
            places.append(np.cumsum(gaps + len(needle)) - len(needle))
        return np.concatenate(places)
