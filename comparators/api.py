from typing import Any

from comparators.models import Comparator
from comparators.serializers import ComparatorSerializer, NewComparator
from comparators.services import register_comparator
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import writes


class Comparators(ArchivableCollection):
    """The scores in use today, which a model has to beat."""

    queryset = Comparator.objects.select_related("job")
    shape = ComparatorSerializer

    @writes(NewComparator, 202)
    def create(self, **body: Any) -> Comparator:
        """Register an upload as a comparator. Poll it until its `status` is `ready` or `failed`."""
        return register_comparator(self.actor, **body)
