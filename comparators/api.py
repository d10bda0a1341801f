from typing import Unpack

from rest_framework import serializers

from comparators.declarations import NewComparator
from comparators.models import Comparator, ScoreFile
from comparators.services import register_comparator
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import DateTime, Text
from tessera_core.web.serializers import BackgroundResource
from tessera_core.web.viewsets import writes


class ValidatedScores(BackgroundResource):
    status = serializers.ChoiceField(ScoreFile.Status.values)
    fingerprint = Text(required=False)
    row_count = serializers.IntegerField(required=False, help_text="Repeated rows count once.")
    entity_count = serializers.IntegerField(required=False)
    as_of_min = DateTime(required=False)
    as_of_max = DateTime(required=False)


class ComparatorSerializer(ValidatedScores):
    declaration = NewComparator
    comparator_id = Text(source="id")


class Comparators(ArchivableCollection):
    """The scores in use today, which a model has to beat."""

    queryset = Comparator.objects.select_related("job")
    shape = ComparatorSerializer

    @writes(202)
    def create(self, **body: Unpack[NewComparator]) -> Comparator:
        """Register an upload as a comparator. Poll it until its `status` is `ready` or `failed`."""
        return register_comparator(self.actor, **body)
