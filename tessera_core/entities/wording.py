"""A deletion's findings in words, for the page and the command. It imports no Django."""

from collections.abc import Iterable
from itertools import groupby

_MOST_RUNS = 20
_STILL_STORED = "Its rows are never read, but the file is still stored."

WHY = {
    "untyped_match": "It has rows with the id, but no entity type, so they may be someone else's.",
    "similar_id": "Rows stay whose id differs only by case, leading zeros or an apostrophe.",
    "shared_with_other_type": "Records of another entity type shared the file, and keep this copy.",
    "unused_upload": "Nothing reads this upload yet. It is cut once used, or else expires.",
    "named_by_other_rows": "Another entity's row names it, perhaps as a referrer. That row stays.",
    "id_in_condition": "A condition on its rows names the id. A source's settings never change.",
    "id_in_ragged_row": "The id is in a row with too few or too many cells.",
    "id_in_header": "The id is in the file's header or title rows.",
    "id_in_metadata": f"The id is in Parquet metadata that cannot be rewritten. {_STILL_STORED}",
    "unfaithful_rewrite": f"A rewrite would have changed other rows. {_STILL_STORED}",
    "unreadable_file": "The file cannot be read as a table, and its bytes hold the id.",
    "unsearchable_file": "The file cannot be searched, so it may hold the id.",
}


def places(positions: Iterable[int]) -> str:
    """Such as "numbers 1, 4 to 9 of the ids given", or nothing if there are none."""
    runs = [
        [position for _, position in run]
        for _, run in groupby(enumerate(positions), lambda each: each[1] - each[0])
    ]
    if not runs:
        return ""
    shown = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MOST_RUNS]]
    rest = sum(map(len, runs[_MOST_RUNS:]))
    noun = "numbers" if runs[1:] or runs[0][1:] else "number"
    return f"{noun} {', '.join(shown)}{f' and {rest:,} more' if rest else ''} of the ids given"
