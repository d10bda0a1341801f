"""Models: registering, evaluating against the checks, and promoting."""

from collections.abc import Sequence
from typing import Any

from django import forms

from comparators.pages import BY_STATUS, DropScores, RegisterScores, score_columns
from evaluations.declarations import NewAutomaticEvaluation, NewModel
from evaluations.models import Model
from evaluations.pages.evaluations import ROWS
from evaluations.services import register_model, request_evaluation
from tessera_core.datasets.models import Dataset, Label
from tessera_core.datasets.pages.builds import dataset_choices
from tessera_core.datasets.pages.mapping import Preview
from tessera_core.pages import fields
from tessera_core.pages.base import RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import PAGE_SIZE, ListPage, sheet_of
from tessera_core.pages.routes import below, of_record, scoped
from tessera_core.projects.access import Actor

MOST_LABELS_OFFERED = 24
WITH_PROMOTION = (
    Model.objects.select_related("promotion")
    .defer("promotion__report_json")
    .prefetch_related("promotions")
)


def label_column(sample: Preview, label: str, *, by_class: bool) -> forms.Field:
    """For a model that has other scores for each label."""
    if by_class:
        about = "A line for each class, such as `many = p_many`."
        return fields.lines(f"Scores for {label}", about, read=fields.named_words)
    return sample.column(f"Score for {label}")


def _ready_datasets(actor: Actor, including: str | None) -> dict[str, str]:
    ready = actor.visible(Dataset.objects.filter(status=Dataset.Status.READY))
    return dataset_choices(ready, including=including or "")


class ModelList(ListPage):
    section = "models"
    template = "models/list.html"
    about = "Candidates, each registered as the scores that it gave."
    add = "Add a model"
    queryset = WITH_PROMOTION
    filters = [BY_STATUS]


class ModelPage(RecordPage):
    section = "models"
    template = "models/detail.html"
    queryset = WITH_PROMOTION.select_related("job", "upload", "promotion__job")

    @property
    def waiting(self) -> str:  # type: ignore[override]
        if self.record.status == Model.Status.PENDING:
            return "Checking every row of the file."
        return "Grading it against the reference checks. It is promoted if it passes G1."

    @property
    def progress(self) -> float | None:
        awaited = self.record.promotion or self.record
        return awaited.progress  # type: ignore[no-any-return]

    def context(self) -> dict[str, Any]:
        deliveries = self.record.deliveries.select_related("protocol").order_by("-created_at")
        return {
            "sheet": sheet_of(ROWS.filter(model=self.record), self.request.GET.get("page")),
            "deliveries": deliveries[:PAGE_SIZE],
        }


class AddModel(DropScores):
    section = "models"
    title = "Add a model"
    leads_to = "mdl-register"


class RegisterModel(RegisterScores):
    section = "models"
    title = "Add a model"
    declaration = NewModel

    def columns(self, sample: Preview) -> dict[str, forms.Field]:
        return score_columns(sample, needs_score=False)

    def more_fields(self) -> dict[str, forms.Field]:
        about = "With one, the model is graded against the reference checks at once."
        datasets = _ready_datasets(self.actor, self._earlier_dataset())
        return {"dataset_id": fields.one_of("Dataset", datasets, about)}

    def _earlier_dataset(self) -> str | None:
        """Only for the same file: newer scores are not for the same targets."""
        same = Model.objects.filter(id=self.earlier and self.earlier.id, upload=self.record)
        return same.values_list("dataset_id", flat=True).first()

    def initial(self) -> dict[str, Any]:
        return super().initial() | {"dataset_id": self._earlier_dataset()}

    def sections(self) -> Sequence[Section]:
        every = self.actor.visible(Label.objects.all())
        mapped = self.earlier.column_mapping.get("scores", ()) if self.earlier else ()
        labels = [*every.filter(id__in=list(mapped)), *fields.latest(every)[:MOST_LABELS_OFFERED]]
        names = fields.as_choices(labels)
        per_label = {
            f"column_mapping.scores.{label.id}": label_column(
                self.sample, names[label.id], by_class=label.task == Label.Task.MULTICLASS
            )
            for label in labels
        }
        about = "If the file has a score for each label or class, leave Score empty and map them."
        more = [Section("Several scores", {}, about, per_label)] if per_label else []
        return [*super().sections(), *more]

    def submit(self, **body: Any) -> Model:
        return register_model(self.actor, **body)


class CheckModel(FormPage):
    section = "models"
    title = "Grade against the reference checks"
    about = "This needs no protocol. It gives the gate G1, which promotion asks for."
    button = "Grade"
    declaration = NewAutomaticEvaluation
    queryset = Model.objects.all()

    def sections(self) -> Sequence[Section]:
        datasets = _ready_datasets(self.actor, self.record.dataset_id)
        choice = fields.one_of("Dataset", datasets, blank=None, required=True)
        return [Section(self.record.name, {"dataset_id": choice})]

    def initial(self) -> dict[str, Any]:
        return {"dataset_id": self.record.dataset_id}

    def submit(self, **body: Any) -> Any:
        return request_evaluation(self.actor, model_id=self.record.id, **body)


pages = [
    scoped("models", ModelList),
    scoped("models/new", AddModel),
    below("uploads", "model", RegisterModel, name="mdl-register"),
    *of_record("models", "mdl", ModelPage, {"check": CheckModel}),
]
