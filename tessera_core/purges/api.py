from typing import Annotated, Any, TypedDict, Unpack

from rest_framework import serializers
from rest_framework.decorators import action

from tessera_core.declarations import Days, Field, Switch
from tessera_core.projects.models import Role
from tessera_core.purges.models import Purge
from tessera_core.purges.planning import WHY
from tessera_core.purges.services import confirm_purge, request_purge
from tessera_core.web.archiving import RecordIds
from tessera_core.web.fields import Text
from tessera_core.web.serializers import BackgroundResource, Shape
from tessera_core.web.viewsets import Collection, writes


class NewPurge(TypedDict, total=False):
    record_ids: RecordIds
    archived_days: Annotated[
        Days, Field("In place of ids: all that has been archived this long. 0 is all of it.")
    ]
    with_inputs: Annotated[Switch, Field("Also the archived records that they were made from.")]
    include_reported: Annotated[Switch, Field("Also the inputs of reports that are not archived.")]
    validate_only: Annotated[
        Switch, Field("Only show what would go. `:confirm` then purges exactly that.")
    ]


class _NamedRecord(Shape):
    record_id = Text()
    kind = Text()
    name = Text(required=False)


class PurgedRecord(_NamedRecord):
    part_ids = serializers.ListField(child=Text(), help_text="Such as its uploads.")
    file_count = serializers.IntegerField()
    size_bytes = serializers.IntegerField()
    shared_with = serializers.ListField(
        child=Text(), help_text="Uploads that keep one of its files. That file is not counted."
    )


class KeptRecord(_NamedRecord):
    reason = serializers.ChoiceField(list(WHY))
    message = serializers.CharField()
    used_by = Text(required=False)


class PurgeSerializer(BackgroundResource):
    purge_id = Text(source="id")
    status = serializers.ChoiceField(Purge.Status.values)
    archived_days = serializers.IntegerField(required=False)
    include_reported = serializers.BooleanField()
    file_count = serializers.IntegerField()
    size_bytes = serializers.IntegerField()
    records = PurgedRecord(many=True)
    kept = KeptRecord(many=True)
    report_ids = serializers.ListField(child=Text(), help_text="The reports that lose an input.")


def _is_running(purge: dict[str, Any]) -> bool:
    return bool(purge["status"] == Purge.Status.RUNNING)


class Purges(Collection):
    """Removals of archived records' stored files, and previews of them."""

    queryset = Purge.objects.select_related("job").defer("keys")
    shape = PurgeSerializer

    @writes(201, role=Role.ADMIN, pending=_is_running)
    def create(self, **body: Unpack[NewPurge]) -> Purge:
        """Purge, or with `validate_only` preview it. Poll a purge until it is `completed`."""
        return request_purge(self.actor, **body)

    @action(["POST"], detail=True, url_path=":confirm")
    @writes(200, role=Role.ADMIN, pending=_is_running)
    def confirm(self, id: str) -> Purge:
        """Purge what a preview showed, or try a failed purge again."""
        return confirm_purge(self.actor, id)
