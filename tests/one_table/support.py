import numpy as np
import polars as pl

ASKED = {"label": "churned", "model": "lgbm", "against": "today"}


def table(count=600, seed=0, **noise):
    """An outcome, and a score for each amount of noise. The less, the better it is."""
    random = np.random.default_rng(seed)
    risk = random.normal(size=count)
    scores = {
        name: (1 / (1 + np.exp(-risk - amount * random.normal(size=count)))).round(5)
        for name, amount in (noise or {"lgbm": 0.2, "logit": 0.3, "today": 3}).items()
    }
    churned = (random.random(count) < 1 / (1 + np.exp(-2 * risk))).astype(int)
    return pl.DataFrame({"churned": churned, **scores})


def ids(count, each=1):
    return pl.Series([f"c-{number // each:05}" for number in range(count)])


def criterion(outcome):
    return outcome.report.verdict.criteria[0]


def warned(outcome):
    return {each.reason for each in outcome.report.warnings}
