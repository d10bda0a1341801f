"""The job that ranks a delivery, by the join, the order and the policy that grading uses."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
import polars as pl
from django.db import transaction

from comparators.scores import read_scores
from evaluations.report.schema import ModelReport
from metrics_core.blocks import Calibration
from metrics_core.ranking import rank
from protocols.criteria import MODEL_ARM
from protocols.terms import DEFAULT_BANDS, banding_policy
from tessera_core.datasets.events.activity import active_entities
from tessera_core.datasets.models import NO_TIME
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.holders import Erased, Holder, Order
from tessera_core.entities.models import Part
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.entities.scope import IdKind
from tessera_core.entities.spelling import as_series, likeness
from tessera_core.entities.tombstones import find_deleted, living_ids, read_ids
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.uploads.frames import load_frame, store_frame
from tessera_core.uploads.reading import read_upload
from tessera_core.wording import duration
from tessera_flows.deliveries.checking import Finding, GradedScores, latest_scores, ranked_column
from tessera_flows.deliveries.models import Delivery

_FAR_OLDER = timedelta(days=100)  # than twice the graded age. Scores of last quarter still pass.
_CALIBRATED, _NEARLY = 1.1, 4 / 3  # times a slope or a ratio of 1


@after_erasures
def deliver(delivery: Delivery, attempt: Attempt) -> None:
    finish(delivery.scores)
    if delivery.scores.failure:
        raise JobFailure.of_record(delivery.scores.failure).in_file("scores")
    ranking = _Ranking(delivery, attempt)
    table = ranking.table()
    if open_findings := [each for each in ranking.findings if each.name not in delivery.accepted]:
        raise _refusal(delivery, open_findings)
    with storage.drafts(delivery) as files:
        stored = store_frame(files, table)
        attempt.succeed(
            status=Delivery.Status.READY,
            storage_key=stored.key,
            file_fingerprint=stored.fingerprint,
            summary=ranking.summary | {"findings": msgspec.to_builtins(ranking.findings)},
        )


def delivered_table(delivery: Delivery) -> pl.DataFrame:
    stored = storage.StoredFile(delivery.storage_key, delivery.file_fingerprint)
    return load_frame(stored, owner_id=delivery.id)


class _Ranking:
    """Each step adds to the `summary` what it left out, and to the `findings` what it doubts."""

    def __init__(self, delivery: Delivery, attempt: Attempt) -> None:
        self._delivery, self._attempt = delivery, attempt
        self._scores = read_scores(delivery.scores)
        stored = delivery.evaluation and delivery.evaluation.report_json
        self._report = msgspec.json.decode(stored, type=ModelReport) if stored else None
        self.summary: dict[str, Any] = {}
        self.findings: list[Finding] = []

    def table(self) -> pl.DataFrame:
        delivery = self._delivery
        rows = self._without_excluded(self._scored())
        default = banding_policy({"bands": DEFAULT_BANDS})
        policy = delivery.protocol.banding_policy if delivery.protocol else default
        ranked = rank(rows["score"].to_numpy(), policy)
        place = pl.Series("rank", np.arange(1, rows.height + 1))
        table = pl.DataFrame([place, *rows[ranked.order]]).with_columns(
            band=pl.Series(ranked.band_names).gather(ranked.band),
            list=place <= ranked.list_size,
            alert=place <= ranked.alert_budget,
        )
        self.summary |= {
            "entity_count": rows.height,
            "list_size": ranked.list_size,
            "alert_budget": ranked.alert_budget,
        }
        self.findings += self._about_ages(table)
        return self._with_values(self._with_control(table)).drop("row")

    def _scored(self) -> pl.DataFrame:
        """Each active entity's latest score by then, in id order."""
        delivery, label = self._delivery, self._delivery.label
        column = ranked_column(delivery.scores, label.id, delivery.of_class)
        everyone, self.summary["rows_after_as_of"] = latest_scores(
            self._scores, column, delivery.as_of
        )
        wanted = everyone
        if (active := active_entities(label, delivery.as_of)) is not None:
            wanted = everyone.filter(pl.col("entity_id").is_in(active.implode()))
            self.summary["entities_not_active"] = everyone.height - wanted.height
            if wanted.is_empty():
                raise JobFailure(
                    "no_active_entities",
                    f"The label {label.name!r} is for entities with a recent event, and none of "
                    "those has a score. Check the list's time, and that the ids are the source's.",
                )
        scored = wanted.drop_nulls()
        if scored.is_empty():
            raise JobFailure(
                "no_scores_by_as_of",
                "No entity has a score from `as_of` or before. Give a later `as_of`, or other "
                "scores.",
            )
        self.summary["entities_without_score"] = wanted.height - scored.height
        if delivery.scores_id != delivery.model_id and delivery.model.as_of_max:
            graded = GradedScores(delivery.model, label.id, delivery.of_class)
            self.findings += graded.findings(everyone.drop_nulls())
        return scored

    def _without_excluded(self, rows: pl.DataFrame) -> pl.DataFrame:
        """An id that differs only in case or leading zeros is left out too, to be safe."""
        delivery = self._delivery
        if not delivery.exclusions:
            return rows
        # A deletion cuts its id from that file, and leaves any other spelling of it in the scores.
        kind = IdKind(delivery.label.entity_type, (delivery.scores.reading.name,))
        found = find_deleted(rows["entity_id"], delivery.environment_id, kind)
        ids = pl.concat([self._excluded_ids(), as_series([*found.similar, *found.untyped])])
        excluded = likeness(ids).implode()
        rest = rows.filter(~likeness(rows["entity_id"]).is_in(excluded))
        self.summary["entities_excluded"] = rows.height - rest.height
        if rest.is_empty():
            raise JobFailure("everyone_excluded", "Every entity with a score is excluded.")
        everyone = self._scores.row_keys.ordered.entities
        if rest.height == rows.height and not likeness(everyone).is_in(excluded).any():
            message = "No id to exclude is in the scores. The file is empty, or has other ids."
            self.findings.append(Finding("excludes_nobody", message))
        return rest

    def _excluded_ids(self) -> pl.Series:
        delivery, entity_type = self._delivery, self._delivery.label.entity_type
        upload, reading = delivery.exclusions, delivery.exclusions_reading
        assert upload
        try:
            drop_deleted(upload, reading, entity_type, self._attempt)
            return read_ids(upload, reading.name, entity_type)
        except UnusableFile as error:
            if error.reason == "no_rows":
                return as_series([])
            raise JobFailure.of_file(error).in_file("exclude") from None

    def _about_ages(self, table: pl.DataFrame) -> Iterator[Finding]:
        delivery = self._delivery
        if delivery.scores_id == delivery.model_id and (
            delivery.label.is_timeless or delivery.scores.options.get("as_of_value") == NO_TIME
        ):
            return
        ages = delivery.as_of - pl.col("scored_at")
        typical, listed = table.select(
            typical=ages.median(), listed=ages.filter("list").quantile(0.75)
        ).row(0)
        entries = self._report.model.labels if self._report else []
        graded = max((each.median_score_age_seconds or 0 for each in entries), default=0)
        if (age := max(typical, listed)) > _FAR_OLDER + 2 * timedelta(seconds=graded):
            yield Finding(
                "far_older_scores",
                f"Many of the scores are {duration(age.total_seconds())} old or more at "
                f"{delivery.as_of:%Y-%m-%d}. Give fresh ones.",
            )

    def _with_control(self, table: pl.DataFrame) -> pl.DataFrame:
        """Those who are held back are taken off the list, so that no reader of it contacts them."""
        if not self._delivery.control:
            return table
        size = max(self.summary["list_size"], self.summary["alert_budget"])
        count = min(max(round(self._delivery.control * size), 1), size - 1)
        held = pl.col("rank").is_in(np.random.default_rng().choice(size, count, replace=False) + 1)
        self.summary |= {"control_size": count, "control_chance": count / size}
        return table.with_columns(pl.col("list", "alert") & ~held, control=held)

    def _with_values(self, table: pl.DataFrame) -> pl.DataFrame:
        delivery, report = self._delivery, self._report
        if not (report and (money := report.value_model) and delivery.label.task == "binary"):
            return table
        own = (each for each in report.worth if each.label == delivery.label_id)
        calibration = next((each.calibration.get(MODEL_ARM) for each in own), None)
        is_doubted = any(each.name in ("another_scale", "reversed") for each in self.findings)
        if is_doubted or not (calibration and _is_calibrated(calibration)):
            self.summary["no_values_because"] = "The scores are not known to be calibrated."
            return table
        value: Any = money.value_per_positive
        if isinstance(value, str):
            if column_key(value) not in map(column_key, self._scores.column_names):
                self.summary["no_values_because"] = f"The scores have no column {value!r}."
                return table
            value = self._numbers(value).gather(table["row"])
        return table.with_columns(expected_value=pl.col("score") * value - money.cost_per_contact)

    def _numbers(self, column: str) -> pl.Series:
        file = self._delivery.scores
        table = read_upload(file.upload, [*file.key_columns, column], layout=file.layout)
        table.decimal_mark = file.options.get("decimal_mark")
        living_ids(table, file.reading.name, file.upload, file.known_entity_type)
        numbers = table.numbers(column, allow_empty=True)
        table.raise_violations()
        return numbers


def _is_calibrated(calibration: Calibration) -> bool:
    """Both figures are near 1, and neither is proven a tenth off."""
    return all(
        each is not None
        and 1 / _NEARLY <= each.value <= _NEARLY
        and each.ci95[0] <= _CALIBRATED
        and each.ci95[1] >= 1 / _CALIBRATED
        for each in (calibration.slope, calibration.observed_to_expected)
    )


def _refusal(delivery: Delivery, findings: list[Finding]) -> JobFailure:
    names = [each.name for each in findings]
    return JobFailure(
        "findings_not_accepted",
        " ".join(f"{each.message} (`{each.name}`)" for each in findings),
        remedies=[
            Remedy(
                "accept",
                "If the list is right all the same, accept that by name",
                {"accept": [*delivery.accepted, *names]},
            )
        ],
        details={"findings": msgspec.to_builtins(findings)},
    )


class DeliveryHolder(Holder):
    def __init__(self, delivery: Delivery) -> None:
        super().__init__(delivery.id)
        self._delivery = delivery

    @property
    def kinds(self) -> list[IdKind]:
        label, scores = self._delivery.label, self._delivery.scores
        columns = label.source.column_mapping["entity_id"], scores.reading.name
        return [IdKind(label.entity_type, columns)]

    def scan(self, columns: tuple[str, ...], consume: Callable[[pl.Series], None]) -> None:
        consume(delivered_table(self._delivery)["entity_id"])

    def erase(self, order: Order) -> None:
        """Everyone else keeps the rank and the band that was delivered."""
        delivery, table = self._delivery, delivered_table(self._delivery)
        rest = table.filter(~pl.col("entity_id").is_in(order.found_anywhere))
        if rest.height == table.height:
            return
        with storage.drafts(delivery) as files:
            stored = store_frame(files, rest)
            with transaction.atomic():
                order.record(Erased(Part.Outcome.REWRITTEN, table.height - rest.height))
                Delivery.objects.filter(id=delivery.id).update(
                    storage_key=stored.key,
                    file_fingerprint=stored.fingerprint,
                    summary=(delivery.summary or {}) | {"entity_count": rest.height},
                )
