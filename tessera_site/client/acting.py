"""After the verdict: champions, their lists, and monitors."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from comparators.declarations import ScoreOptions
from tessera_core.errors import InvalidArgument
from tessera_flows.deliveries.declarations import FindingName
from tessera_site.client.failures import Json, succeeded
from tessera_site.client.files import File, Given, Scores, as_file, as_files
from tessera_site.client.steps import FileFormat, given, path_of
from tessera_site.client.webhooks import WebhookClient


class ActingClient(WebhookClient):
    def promote(self, report_id: str, *, reason: str | None = None) -> Json:
        """Makes that report's model the champion of its labels. A failed verdict needs a reason."""
        path = path_of("models", self._of_a_model(report_id)["model_id"])
        return self.post(f"{path}:promote", given(report_id=report_id, reason=reason))

    def champions(self, *, with_history: bool = False) -> list[Json]:
        """Their promotions, newest first."""
        return list(self.records("promotions", **({} if with_history else {"status": "champion"})))

    def roll_back(self, promotion_id: str) -> Json:
        """Brings back the champion that it replaced, if there was one."""
        return self.post(f"{path_of('promotions', promotion_id)}:rollback")

    def retire(self, promotion_id: str) -> Json:
        return self.post(f"{path_of('promotions', promotion_id)}:retire")

    def deliver(
        self,
        report_id: str,
        *,
        as_of: str | datetime,
        scores: Given | None = None,
        events: Given | Sequence[Given] = (),
        control: float | None = None,
        exclude: Given | None = None,
        accept: Sequence[FindingName] = (),
        options: ScoreOptions | None = None,
        label_id: str | None = None,
        of_class: str | None = None,
    ) -> Json:
        """Ranks the entities by that report's champion, or by its fresh `scores`.

        `events` are newer exports for the label's source, which tell who is still active.
        """
        evaluation = self._of_a_model(report_id)
        if exports := as_files(events):
            source_id = self._source_of_events(evaluation)
            for file in exports:
                self.add_file(source_id, file.table, **file.options)
        fresh = {} if scores is None else self._sent(as_file(scores))
        body = given(
            model_id=evaluation["model_id"],
            protocol_id=evaluation.get("protocol_id"),
            as_of=as_of,
            control=control,
            exclude=None if exclude is None else self._sent(as_file(exclude)),
            accept=list(accept),
            label=label_id,
            **fresh | {"class": of_class, "options": fresh.get("options", {}) | (options or {})},
        )
        made = self.post("deliveries", body)
        return succeeded(self.wait(f"deliveries/{made['delivery_id']}"))

    def delivered(self, delivery_id: str, format: FileFormat = "csv") -> bytes:
        """The ranked list."""
        query = urlencode({"format": format})
        return self._download(f"{path_of('deliveries', delivery_id)}/file?{query}")

    def withdraw(self, record_id: str) -> Json:
        """A delivery that was never sent, or a monitor's batch that was a mistake."""
        collection = "batches" if record_id.startswith("bat_") else "deliveries"
        return self.post(f"{path_of(collection, record_id)}:withdraw")

    def create_monitor(self, report_id: str, **fields: Any) -> Json:
        """`fields` are the others of `POST /monitors`."""
        self.evaluation(report_id)  # With no server, this finds its project.
        return self._run("monitors", given(report_id=report_id, **fields), "monitor")

    def add_to_monitor(
        self,
        monitor_id: str,
        *,
        model: Given | None = None,
        against: Scores = (),
        challenger: Scores = (),
        labels: Given | None = None,
        events: Given | Sequence[Given] = (),
        as_of: str | datetime | None = None,
    ) -> Json:
        """Gives the monitor, with its `batches` for these files. Raises if one was refused."""
        path = path_of("monitors", monitor_id)
        self.get(path)
        body = given(
            model=None if model is None else self._sent(as_file(model)),
            comparators=[self._sent(each) | given(name=each.name) for each in as_files(against)],
            challengers=[self._sent(each) | given(name=each.name) for each in as_files(challenger)],
            labels=None if labels is None else self._sent(as_file(labels), for_source=True),
            events=[
                {"upload_id": self.upload(each.table, for_source=True), **each.options}
                for each in as_files(events)
            ],
            as_of=as_of,
        )
        ids = self.post(f"{path}:add", body)["batch_ids"]
        monitor = succeeded(self.wait(path))
        return monitor | {"batches": [succeeded(self.get(f"batches/{each}")) for each in ids]}

    def monitor(self, monitor_id: str) -> Json:
        """Its `state`, `notices` and `periods`, once whatever has matured is graded."""
        path = path_of("monitors", monitor_id)
        record = self.get(path)
        return succeeded(self.wait(path) if "progress" in record else record)

    def _sent(self, file: File, *, for_source: bool = False) -> Json:
        parts: Mapping[str, Any] = {"column_mapping": file.columns, "options": file.options}
        said = {name: dict(each) for name, each in parts.items() if each}
        return {"upload_id": self.upload(file.table, for_source=for_source), **said}

    def _of_a_model(self, report_id: str) -> Json:
        evaluation = self.evaluation(report_id)
        if "model_id" not in evaluation:
            raise InvalidArgument("model_required", "That report measures the bar, and no model.")
        return evaluation

    def _source_of_events(self, evaluation: Json) -> str:
        labels = self.get(f"datasets/{evaluation['dataset_id']}")["labels"]
        rules = [self.get(f"labels/{each}")["source"] for each in labels]
        sources = {each["source_id"] for each in rules if each["kind"] == "event_window"}
        if len(sources) != 1:
            raise InvalidArgument(
                "scores_required",
                "The report's outcomes come from no one source of events, so `events` would "
                "change nothing. Give fresh `scores`.",
            )
        return str(sources.pop())
