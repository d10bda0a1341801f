from collections.abc import Sequence
from typing import IO, Any

from django import forms
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from evaluations.models import Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.datasets.pages.mapping import time_options
from tessera_core.datasets.services import complete_upload
from tessera_core.pages import fields
from tessera_core.pages.base import Action, Download, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, of_record, scoped
from tessera_core.projects.models import Role
from tessera_core.uploads.pages import FilesField, store_file
from tessera_flows.deliveries.declarations import NewDelivery, NewPromotion
from tessera_flows.deliveries.models import Delivery, Promotion
from tessera_flows.deliveries.promotion import (
    champions,
    labels_like,
    promote_model,
    retire,
    roll_back,
)
from tessera_flows.deliveries.services import (
    accept_findings,
    download_delivery,
    request_delivery,
    withdraw_delivery,
)


class ChampionList(ListPage):
    section = "champions"
    template = "models/champions.html"
    about = "The model that each label is acted on by, and those before it."
    queryset = Promotion.objects.select_related("label", "model", "previous__model")
    searched = ("model__name", "label__name")
    filters = [Filter.by("status", Promotion.Status.values)]


class Promote(FormPage):
    section = "champions"
    title = "Promote a model"
    about = "It becomes its label's champion, whose lists can be delivered. That can be undone."
    button = "Promote"
    role = Role.ADMIN
    declaration = NewPromotion
    queryset = Model.objects.all()

    def sections(self) -> Sequence[Section]:
        reports = self.record.reports().defer("report_json").select_related("protocol")
        latest = fields.latest(reports, including=self.request.GET.get("report_id", ""))
        titles = {
            each.id: f"{each.title} · {each.protocol.name if each.protocol else 'Reference checks'}"
            f" · {each.created_at:%Y-%m-%d %H:%M}"
            for each in latest
        }
        labels = Label.objects.filter(id__in=reports.values("target_files__label"))
        ousted = champions().filter(label__in=[n for each in labels for n in labels_like(each)])
        about = " ".join(f"The champion of {e.label.name} is {e.model.name} now." for e in ousted)
        asked = {
            "report_id": fields.one_of("On the report", titles, blank="The latest"),
            "reason": fields.text(
                "Reason", "A failed verdict needs one. It goes in the audit log."
            ),
        }
        return [Section(self.record.name, asked, about)]

    def initial(self) -> dict[str, Any]:
        return {"report_id": self.request.GET.get("report_id")}

    def submit(self, **body: Any) -> Model:
        return promote_model(self.actor, self.record.id, **body)


class RollBack(Action):
    section = "champions"
    role = Role.ADMIN
    queryset = Promotion.objects.all()

    def act(self) -> str:
        roll_back(self.actor, self.record.id)
        return "It is rolled back."

    def then(self) -> str:
        return reverse("champions", args=[self.actor.environment])


class Retire(RollBack):
    def act(self) -> str:
        retire(self.actor, self.record.id)
        return "It is retired."


class Deliver(FormPage):
    section = "models"
    title = "Deliver a ranked list"
    about = "Every entity in order of score, with the bands, list and alerts that were measured."
    button = "Rank"
    declaration = NewDelivery
    queryset = Model.objects.all()

    def sections(self) -> Sequence[Section]:
        graded = Protocol.objects.filter(id__in=self.record.reports().values("protocol"))
        labels = Label.objects.filter(id__in=champions().filter(model=self.record).values("label"))
        asked = {
            "as_of": fields.moment(
                "As of", "Each entity's latest score from then or before.", required=True
            ),
            "fresh": FilesField("Fresh scores", "Without any, those that were graded."),
            "control": fields.number(
                "Share to hold back",
                "Such as 0.1. A control group shows what contact achieves, and lets a monitor "
                "raise the alarm.",
            ),
            "excluded": FilesField("Ids to exclude", "Those who must not be contacted."),
        }
        more = {
            "protocol_id": fields.one_of(
                "Protocol",
                fields.newest(graded),
                "It gives the bands and the list size.",
                blank="The one it was promoted under",
            ),
            "label": fields.one_of("Label", fields.newest(labels), blank="The only one"),
            "class": fields.text("Class", "For a label with several classes."),
            **score_columns("", "the fresh scores"),
            "exclude.column_mapping.entity_id": fields.text("Id column of the ids to exclude"),
            **time_options(),
        }
        if labels.filter(definition__has_key="active_days").exists():
            asked["events"] = FilesField(
                "Newer events", "They tell who is active.", for_source=True
            )
        return [Section(self.record.name, asked, folded=more)]

    def initial(self) -> dict[str, Any]:
        return {"as_of": timezone.now().replace(second=0, microsecond=0)}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        for name, path in {"fresh": "upload_id", "excluded": "exclude.upload_id"}.items():
            values[path] = "".join(store_file(self.actor, each).id for each in values.pop(name))
        self._events = [
            store_file(self.actor, e, is_for_source=True) for e in values.pop("events", ())
        ]
        return super().body(values | {"model_id": self.record.id})

    @transaction.atomic
    def submit(self, **body: Any) -> Delivery:
        delivery = request_delivery(self.actor, **body)
        for upload in self._events:
            complete_upload(self.actor, upload.id, source_id=delivery.label.source_id)
        return delivery


def score_columns(prefix: str, name: str) -> dict[str, forms.Field]:
    """For newer scores whose columns are not those of the graded ones."""
    titles = {"entity_id": "Id column", "as_of": "Time column", "score": "Score column"}
    return {
        f"{prefix}column_mapping.{role}": fields.text(f"{title} of {name}")
        for role, title in titles.items()
    }


class AcceptFindings(Action):
    section = "models"
    queryset = Delivery.objects.all()

    def act(self) -> str:
        accept_findings(self.actor, self.record.id, self.request.POST.getlist("accept"))
        return ""


class WithdrawDelivery(AcceptFindings):
    def act(self) -> str:
        withdraw_delivery(self.actor, self.record.id)
        return ""


class DeliveryPage(RecordPage):
    section = "models"
    template = "models/delivery.html"
    title = "Ranked list"
    waiting = "Ranking the entities."
    queryset = Delivery.objects.select_related("job", "model", "protocol", "label")


class DeliveredFile(Download):
    section = "models"
    queryset = Delivery.objects.all()

    def file(self, **query: Any) -> IO[bytes]:
        return download_delivery(self.actor, self.record.id, **query)


pages = [
    below("models", "promote", Promote, name="mdl-promote"),
    below("models", "deliver", Deliver, name="mdl-deliver"),
    *of_record(
        "deliveries",
        "dlv",
        DeliveryPage,
        {"file": DeliveredFile, "accept": AcceptFindings, "withdraw": WithdrawDelivery},
    ),
    scoped("champions", ChampionList),
    below("promotions", "rollback", RollBack, name="prm-rollback"),
    below("promotions", "retire", Retire, name="prm-retire"),
]
