"""The entities that enter and leave the list when one arm replaces another."""

from typing import cast

import numpy as np

from metrics_core.arrays import Finds, Floats, divide
from metrics_core.figures.results import Group
from metrics_core.intervals import Spread
from metrics_core.kernels import run_totals
from metrics_core.resampling import Block, Resampler
from metrics_core.results import Estimate
from metrics_core.scopes import View


class Swaps:
    """The three groups are those of the sample, and stay the same in every resample."""

    def __init__(self, candidate: View, reference: View, n_top: int) -> None:
        self.n_top = n_top
        new, old = candidate.ranked_entities, reference.ranked_entities
        new_list, old_list = new.entity[:n_top], old.entity[:n_top]
        stays = np.isin(new_list, old_list, kind="table")
        leaves = ~np.isin(old_list, new_list, kind="table")
        entities = [new_list[stays], new_list[~stays], old_list[leaves]]
        finds = [new.finds[:n_top][stays], new.finds[:n_top][~stays], old.finds[:n_top][leaves]]
        self._entity = np.concatenate(entities)
        self._finds = cast(Finds, np.concatenate(finds))
        self._ends = np.cumsum([len(group) for group in entities])

    def tally(self, block: Block) -> Floats:
        return run_totals(block.weights, self._entity, self._finds, self._ends)

    def groups(self, resampler: Resampler) -> list[Group]:
        """Those that stay, enter and leave."""
        return [
            Group(int(entities[0]), float(found[0]), _rate(found, entities))
            for entities, found in zip(*resampler.totals(self.tally), strict=True)
        ]


def _rate(found: Floats, entities: Floats) -> Estimate:
    if not entities[0]:
        return Estimate(reason="no_entities")
    return Spread.of(divide(found, entities, otherwise=np.nan)).estimate
