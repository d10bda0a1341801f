"""A report as a result in Python: short in a console, drawn in a notebook, and as a frame."""

import html
import re
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from evaluations.report.schema import REPORT_TYPES, ModelReport, Report, Standing
from evaluations.report.sections import criterion_record
from evaluations.report.tries import tries_in_words
from evaluations.report.wording import (
    Names,
    counted,
    gate_sentence,
    is_tied,
    title_of,
    unjudged_in_words,
    weights_in_words,
)
from metrics_core.blocks import Measurement
from tessera_core.errors import InvalidArgument
from tessera_core.wording import plural
from tessera_site.client.failures import Json, with_remedies

if TYPE_CHECKING:
    from tessera_site.client.base import BaseClient

_MOST_REMEDIES = 4
_NO_PART_OF_AN_MLFLOW_KEY = re.compile(r"[^\w-]+")


class Choice(msgspec.Struct):
    role: str
    message: str
    file: str | None = None


@dataclass(frozen=True, repr=False)
class Outcome:
    """Among several candidates, that of the first."""

    choices: list[Choice]
    evaluation: Json  # as the API gives it
    client: "BaseClient | None" = field(default=None, compare=False)
    came_from_pandas: bool = field(default=False, compare=False)

    @cached_property
    def report(self) -> Report:
        return msgspec.convert(self.evaluation["report"], REPORT_TYPES[self.evaluation["basis"]])

    @property
    def report_id(self) -> str:
        return self.report.report_id

    @property
    def overall(self) -> Literal["pass", "fail", "inconclusive", "bar_only"]:
        assert self.report.verdict  # A bake-off always has a protocol.
        return self.report.verdict.overall

    @property
    def winner(self) -> str | None:
        """The model's name, if it passed and no candidate came before it."""
        board = self._names.leaderboard
        is_won = self.evaluation.get("overall") == "pass" and not (board and board.place > 1)
        return self._model_name if is_won else None

    @property
    def leaderboard(self) -> list[Standing]:
        """The candidates, best first. Empty for a model that was alone."""
        board = self._names.leaderboard
        return board.standings if board else []

    @property
    def arms(self) -> Mapping[str, Mapping[str, Measurement]]:
        """Each scorer's metrics, by its name: `outcome.arms["today"]["auc"].value`."""
        return _Arms(self)

    def of(self, model: str) -> "Outcome":
        """Another candidate's outcome. Its figures are drawn now."""
        if model == self._model_name:
            return self
        ids = {each.model: each.model_id for each in self.leaderboard}
        if model not in ids:
            raise KeyError(f"No candidate is called {model!r}. They are {list(ids)}.")
        request = self._client.inputs_of(self.evaluation) | {"model_id": ids[model]}
        other = self._client.evaluate(**request | {"in_full": True})
        return Outcome(self.choices, other.evaluation, self.client, self.came_from_pandas)

    def to_frame(self) -> Any:
        """A row for each model and criterion: in pandas if the data came so, or else in polars."""
        import polars as pl

        frame = pl.DataFrame(list(self._rows()), infer_schema_length=None)
        frame = frame.select(each for each in frame if each.count() or each.name == "decision")
        return frame.to_pandas() if self.came_from_pandas else frame

    def log_to_mlflow(self, run_id: str | None = None) -> str:
        """Logs the verdict, the numbers and the report, and returns the run's id.

        They go to the run that is named, or else to the active one, or else to a new one.
        """
        import mlflow

        run: Any
        active = mlflow.active_run()
        with nullcontext(active) if run_id or active else mlflow.start_run() as run:
            into, tracking = run_id or run.info.run_id, mlflow.MlflowClient()
            tags = {
                "overall": self.overall,
                "winner": self.winner or "",
                "headline": self._headline,
                "report_id": self.report_id,
                "fingerprint": self.evaluation["fingerprint"],
            }
            for name, value in tags.items():
                tracking.set_tag(into, f"tessera.{name}", value)
            mlflow.log_metrics(dict(self._numbers()), run_id=into)
            for form in ("html", "json"):
                content = self._client.export(self.report_id, form).decode()
                tracking.log_text(into, content, f"tessera/{self.report_id}.{form}")
        return str(into)

    def __repr__(self) -> str:
        lines = [self._headline, *weights_in_words(self.report.evaluation_basis.labels)]
        board = self._names.leaderboard
        if board and (tied := [each.model for each in self.leaderboard[1:] if is_tied(each)]):
            shown = ", ".join([*tied[:5], *(["…"] if tied[5:] else [])])
            metric = self._names.about(board.metric, board.label)
            lines.append(f"Cannot be told from {self.leaderboard[0].model} on {metric}: {shown}.")
        lines += unjudged_in_words(self.report)
        lines += tries_in_words(self.report, self.evaluation["attempts"]["model_evaluations"])
        warned = list(dict.fromkeys(each.reason for each in self.report.warnings))
        notes = f", with {plural(len(warned), 'warning')}: {', '.join(warned)}" if warned else ""
        text = "\n".join([*lines, f"Report {self.report_id}{notes}"])
        return with_remedies(text, self.report.remedies[:_MOST_REMEDIES])

    def _repr_html_(self) -> str:
        """The report has a frame of its own, so that its styles and the notebook's stay apart."""
        verdict = f"<p><strong>{html.escape(self._headline)}</strong></p>"
        if self.client is None:
            return verdict
        page = self.client.export(self.report_id, "html").decode()
        source = page.replace("&", "&amp;").replace('"', "&quot;")
        style = "width: 100%; height: 46rem; border: 0; resize: vertical"
        return (
            f'{verdict}<iframe title="Report" sandbox style="{style}" srcdoc="{source}"></iframe>'
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A client holds a key, which must not go into a pickle."""
        return Outcome, (self.choices, self.evaluation, None, self.came_from_pandas)

    @cached_property
    def _names(self) -> Names:
        return Names(self.report)

    @property
    def _model_name(self) -> str | None:
        return self.report.model.name if isinstance(self.report, ModelReport) else None

    @property
    def _headline(self) -> str:
        if not self.report.verdict:
            return gate_sentence(self.report)
        return f"{title_of(self.report)}. {self.report.verdict.headline}"

    @property
    def _client(self) -> "BaseClient":
        if self.client is None:
            message = f"This outcome has no client. Use `client.outcome({self.report_id!r})`."
            raise InvalidArgument("client_required", message)
        return self.client

    def _rows(self) -> Iterator[Json]:
        names = self._names
        models: list[tuple[Json, Any]] = [
            (
                {"model": e.model, "overall": e.overall, "is_behind": e.is_behind},
                (e.criteria, e.report_id),
            )
            for e in self.leaderboard
        ] or [
            (
                {"model": self._model_name, "overall": self.evaluation.get("overall")},
                (counted(names.criteria or names.compared), self.report_id),
            )
        ]
        for about, (criteria, report_id) in models:
            for each in criteria:
                record = criterion_record(each, names.subject(each.label), names.arm(each.arm))
                yield {**about, **record, "report_id": report_id}

    def _numbers(self) -> Iterator[tuple[str, float]]:
        names = self._names

        spelled: dict[str, str] = {}

        def key(*parts: str) -> str:
            for part in (each for each in parts if each not in spelled):
                word = _NO_PART_OF_AN_MLFLOW_KEY.sub("_", part.replace("@", "_at_"))[:70]
                spelled[part] = f"{word}.{len(spelled)}" if word in spelled.values() else word
            return "/".join(["tessera", *map(spelled.__getitem__, parts)])

        yield key("passed"), float(self.overall == "pass")
        for arm, metrics in _measured(names).items():
            yield from ((key(arm, name), each.value) for name, each in metrics.items())
        for each in self.leaderboard[1:]:
            if each.value and names.leaderboard:
                yield key(each.model, names.leaderboard.metric), each.value.value
        for criterion in names.criteria:
            if criterion.delta is not None and criterion.delta_ci95:
                about = names.criterion(criterion), f"against_{names.arm(criterion.arm)}"
                numbers = criterion.delta, *criterion.delta_ci95
                for name, number in zip(("delta", "low", "high"), numbers, strict=True):
                    yield key(*about, name), number


class _Arms(Mapping[str, Mapping[str, Measurement]]):
    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self._at_hand = outcome, _measured(outcome._names)
        self._names = dict.fromkeys([*(e.model for e in outcome.leaderboard), *self._at_hand])

    def __getitem__(self, name: str) -> Mapping[str, Measurement]:
        if name not in self._names:
            raise KeyError(f"No arm is called {name!r}. They are {list(self)}.")
        return self._at_hand.get(name) or self._outcome.of(name).arms[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<The metrics of {', '.join(self)}>"


def _measured(names: Names) -> dict[str, dict[str, Measurement]]:
    found: dict[str, dict[str, Measurement]] = {}
    for subject, by_arm in names.measurements().items():
        for arm, metrics in by_arm.items():
            defined = {n: each for n, each in metrics.items() if isinstance(each, Measurement)}
            if defined:
                own = found.setdefault(names.arm(arm), {})
                own |= {names.about(name, *subject): each for name, each in defined.items()}
    return found
