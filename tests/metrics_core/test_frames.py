import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from metrics_core import grade
from metrics_core.money import ValueModel

RNG = np.random.default_rng(0)
COLUMNS = {
    "y": RNG.random(200) < 0.4,
    "a": RNG.random(200),
    "b": [None, *RNG.random(199)],
    "id": [f"c{row // 2}" for row in range(200)],
    "t": (np.arange(200) % 2).astype("datetime64[D]").astype("datetime64[us]"),
    "w": RNG.integers(1, 4, 200),
    "worth": RNG.random(200),
    "region": ["north", None] * 100,
}
FRAMES = {
    "pandas": lambda: pd.DataFrame(COLUMNS).assign(unread=[1, "mixed"] * 100),
    "nullable pandas": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "a stream that is read once": lambda: pa.table(COLUMNS).to_reader(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_may_be_named_in_a_frame(kind):
    named = {"entities": "id", "times": "t", "weights": "w"}
    framed = grade(
        FRAMES[kind](),
        ["a", "b"],
        label="y",
        slices=["region"],
        value_model=ValueModel("worth"),
        resamples=9,
        **named,
    )
    plain = grade(
        COLUMNS["y"],
        {name: COLUMNS[name] for name in "ab"},
        slices={"region": COLUMNS["region"]},
        value_model=ValueModel(COLUMNS["worth"]),
        resamples=9,
        **{option: COLUMNS[name] for option, name in named.items()},
    )
    assert framed.slices("a") == plain.slices("a")


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_arms_may_be_a_frame(kind):
    frame = FRAMES[kind]()
    framed, plain = grade(frame["y"], frame[["a", "b"]]), grade(frame, ["a", "b"], label="y")
    assert framed.difference("a", "b", "auc") == plain.difference("a", "b", "auc")


def test_mistakes_name_their_cause():
    frame = FRAMES["pandas"]()
    mistakes = {
        "no column named 'c'. Its columns are 'y', 'a'": lambda: grade(frame, ["c"], label="y"),
        "Name its column of outcomes": lambda: grade(frame, ["a"]),
        "is the label": lambda: grade(frame, ["a", "y"], label="y"),
        "'unread' mixes": lambda: grade(frame, ["unread"], label="y"),
        "weights names a column": lambda: grade(frame["y"], frame[["a"]], weights="w"),
        "different indexes": lambda: grade(frame["y"], frame[["a"]].sort_values("a")),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()
