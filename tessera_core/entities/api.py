import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any, TypedDict, Unpack

from django.urls import URLPattern, re_path
from rest_framework import serializers

from tessera_core.declarations import Field, Switch
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.services import MOST_IDS, delete_entities
from tessera_core.errors import InvalidArgument
from tessera_core.projects.models import Role
from tessera_core.uploads.models import Upload
from tessera_core.web.fields import Text
from tessera_core.web.serializers import BackgroundResource, Shape, validated
from tessera_core.web.viewsets import Collection, writes


class DeletionOptions(TypedDict, total=False):
    include_untyped: Annotated[Switch, Field("Also cut matching rows of data with no entity type.")]
    validate_only: Annotated[Switch, Field("Change nothing, and say what would be cut.")]


class BatchDeletion(DeletionOptions):
    entity_ids: Annotated[
        list[Annotated[str, Field(most=10_000)] | int],
        Field(least=1, most=MOST_IDS, may_repeat=True),
    ]


class ErasedRecord(Shape):
    id = Text(source="subject_id")
    status = serializers.ChoiceField(Progress.values)
    outcome = serializers.ChoiceField(Part.Outcome.values, required=False)
    rows_removed = serializers.IntegerField()
    untyped_rows = serializers.IntegerField(help_text="Kept, until `include_untyped` cuts them.")
    similar_rows = serializers.IntegerField(
        help_text="Kept, since their ids differ by case, leading zeros or a leading `'`."
    )
    needs_review = serializers.BooleanField()
    reason = Text(source="review_reason", required=False)
    message = serializers.CharField(source="failure.message", required=False)


class ErasedFile(ErasedRecord):
    id = None  # type: ignore[assignment]
    upload_id = Text(source="subject_id")
    file_name = Text(required=False)
    other_rows_naming_entity = serializers.IntegerField()


def _positions(about: str, **options: Any) -> serializers.ListField:
    help_text = f"Of the given ids, counted from 1, those that {about}."
    return serializers.ListField(child=serializers.IntegerField(), help_text=help_text, **options)


class DeletionSerializer(BackgroundResource):
    deletion_id = Text(source="id")
    entity_type = Text()
    entity_count = serializers.IntegerField()
    include_untyped = serializers.BooleanField()
    validate_only = serializers.BooleanField()
    ids_found = serializers.IntegerField(
        required=False, help_text="How many of the distinct ids had a row, whether cut or kept."
    )
    unmatched_positions = _positions("matched nothing", required=False)
    untyped_positions = _positions("have rows kept in data with no entity type")
    similar_positions = _positions(
        "differ from a stored id only by case, leading zeros or a leading `'`"
    )
    status = serializers.ChoiceField(Progress.values)
    needs_review = serializers.BooleanField()
    warning = serializers.CharField(
        required=False, help_text="Nothing in the environment has this entity type."
    )
    reapplies = serializers.ListField(
        child=Text(), help_text="The deletions that it applies again, such as after a restore."
    )
    files = ErasedFile(many=True)
    records = ErasedRecord(
        many=True, help_text="Builds, deliveries, case runs, artifacts and reports."
    )


class Deletions(Collection):
    """What became of each file when entities were deleted. It never holds their ids."""

    queryset = Deletion.objects.select_related("job").prefetch_related("parts")
    shape = DeletionSerializer

    def annotate(self, records: Sequence[Any]) -> None:
        uploads = Upload.objects.filter(
            id__in=Part.objects.filter(deletion__in=records).values("subject_id")
        )
        names = dict(uploads.values_list("id", "file_name"))
        for deletion in records:
            parts = sorted(deletion.parts.all(), key=attrgetter("subject_id"))
            deletion.files = [part for part in parts if part.id_columns]
            deletion.records = [part for part in parts if not part.id_columns]
            for part in deletion.files:
                part.file_name = names[part.subject_id]

    @writes(202, role=Role.ADMIN)
    def delete_one(
        self, entity_type: str, entity_id: str, **body: Unpack[DeletionOptions]
    ) -> Deletion:
        """Remove an entity from every stored file of this environment. Percent-encode its id."""
        # Django leaves a byte that is not UTF-8 encoded, which would delete nobody in silence.
        if re.search("%[89A-F][0-9A-F]", entity_id):
            raise InvalidArgument(
                "invalid_value", "Percent-encode the id from UTF-8, or use :batchDelete."
            )
        batch = validated(BatchDeletion, {"entity_ids": [entity_id], **body})
        return delete_entities(self.actor, entity_type=entity_type, **batch)

    @writes(202, role=Role.ADMIN)
    def delete_many(self, entity_type: str, **body: Unpack[BatchDeletion]) -> Deletion:
        """Remove up to 10,000 entities at once, rewriting each file only once."""
        return delete_entities(self.actor, entity_type=entity_type, **body)


def deleting_routes() -> list[URLPattern]:
    start = r"^entities/(?P<entity_type>[-a-zA-Z0-9_]{1,64})"
    routes = {r"/(?P<entity_id>[\s\S]+):delete$": "delete_one", ":batchDelete$": "delete_many"}
    return [
        re_path(start + rest, Deletions.as_view({"post": action}, basename="deletions"))
        for rest, action in routes.items()
    ]
