"""One arm's lists at every length of a curve, which also give its deciles."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

from metrics_core.arrays import divide
from metrics_core.figures.results import Decile
from metrics_core.intervals import Spread
from metrics_core.measures.lists import Lists, ListTerms
from metrics_core.registry import ListSize
from metrics_core.resampling import Resampler, Tally
from metrics_core.scopes import View

# Closer together at the top, where lists are cut. The policy's own list is always among them,
# and comes last so that it takes the place of a share of the same length.
_SIZES: tuple[ListSize, ...] = (
    *(Fraction(percent, 100) for percent in (1, 2, 5, 10, 15, 20, 25, *range(30, 101, 10))),
    "list",
)


class Ladder:
    def __init__(self, view: View, terms: ListTerms) -> None:
        self._scope, self._terms = view.scope, terms
        self.n_entities = view.scope.support.n_entities
        self.lists = Lists(view, _SIZES, terms)
        self.sizes = dict(sorted({terms.length(view.scope, size): size for size in _SIZES}.items()))

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.lists.by_id, self._scope.latest_totals

    def deciles(self, resampler: Resampler) -> list[Decile]:
        """Under ten entities, the deciles that hold none are left out."""
        found, totals = map(resampler.totals, self.tallies)
        lengths = [self._terms.length(self._scope, Fraction(tenth, 10)) for tenth in range(1, 11)]
        nothing = np.zeros_like(totals[0])
        cuts = [(nothing, nothing), *(self.lists.read(each, found, totals) for each in lengths)]
        total, deciles = float(totals[1, 0]), []
        for number, ((above, start), (down_to, end)) in enumerate(pairwise(cuts), start=1):
            if n_entities := int(end[0] - start[0]):
                rates = divide(down_to - above, end - start, otherwise=np.nan)
                deciles.append(
                    Decile(
                        number=number,
                        n_entities=n_entities,
                        found=float(down_to[0] - above[0]),
                        rate=Spread.of(rates).estimate,
                        lift=float(rates[0]) / total * self.n_entities if total else None,
                        captured=float(down_to[0]) / total if total else None,
                    )
                )
        return deciles
