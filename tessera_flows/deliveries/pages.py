from collections.abc import Sequence
from typing import IO, Any

from django.utils import timezone

from evaluations.models import Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.datasets.pages.mapping import time_options
from tessera_core.pages import fields
from tessera_core.pages.base import Action, Download, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.routes import below, of_record
from tessera_core.projects.models import Role
from tessera_core.uploads.pages import FilesField, store_file
from tessera_flows.deliveries.declarations import NewDelivery
from tessera_flows.deliveries.models import Delivery
from tessera_flows.deliveries.promotion import promote_model
from tessera_flows.deliveries.services import download_delivery, request_delivery


class Promote(Action):
    section = "models"
    role = Role.ADMIN
    queryset = Model.objects.all()

    def act(self) -> str:
        report_id = self.request.POST.get("report_id")
        model = promote_model(self.actor, self.record.id, report_id=report_id)
        return "The model is promoted, and can be delivered." if model.promoted else ""


class Deliver(FormPage):
    section = "models"
    title = "Deliver a ranked list"
    about = "Every entity in order of score, with the bands, list and alerts that were measured."
    button = "Rank"
    declaration = NewDelivery
    queryset = Model.objects.all()

    def sections(self) -> Sequence[Section]:
        reports = self.record.reports()
        protocols = fields.latest(
            Protocol.objects.filter(id__in=reports.values("protocol")),
            including=self.initial()["protocol_id"],
        )
        labels = Label.objects.filter(id__in={n for each in protocols for n in each.label_ids})
        return [
            Section(
                self.record.name,
                {
                    "protocol_id": fields.one_of(
                        "Protocol",
                        fields.as_choices(protocols),
                        "One that has graded the model. It gives the bands and the list size.",
                        blank=None,
                        required=True,
                    ),
                    "as_of": fields.moment(
                        "As of", "Each entity's latest score from then or before.", required=True
                    ),
                    "fresh": FilesField("Fresh scores", "Optional. They need the model's columns."),
                },
                folded={
                    "label": fields.one_of("Label", fields.newest(labels), blank="The only one"),
                    "class": fields.text("Class", "For a label with several classes."),
                    **time_options(),
                },
            )
        ]

    def initial(self) -> dict[str, Any]:
        return {
            "as_of": timezone.now().replace(second=0, microsecond=0),
            "protocol_id": self.record.promotion and self.record.promotion.protocol_id,
        }

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        fresh = [store_file(self.actor, file).id for file in values.pop("fresh")]
        return super().body(values | {"model_id": self.record.id, "upload_id": "".join(fresh)})

    def submit(self, **body: Any) -> Delivery:
        return request_delivery(self.actor, **body)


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
    *of_record("deliveries", "dlv", DeliveryPage, {"file": DeliveredFile}),
]
