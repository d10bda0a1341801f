from typing import Any

from rest_framework.decorators import action

from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import writes
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.serializers import BakeoffSerializer, NewBakeoff
from tessera_flows.bakeoffs.services import start_bakeoff


class Bakeoffs(ArchivableCollection):
    """From uploads to a verdict in one request."""

    queryset = Bakeoff.objects.select_related("job")
    shape = BakeoffSerializer

    @writes(NewBakeoff, 202)
    def create(self, **body: Any) -> Bakeoff:
        """Run the whole sequence. Once it has succeeded, read the evaluation at its `report_id`."""
        return start_bakeoff(self.actor, is_check=False, **body)

    @action(["POST"], detail=False, url_path=":check")
    @writes(NewBakeoff, 202)
    def check(self, **body: Any) -> Bakeoff:
        """Find what would stand in the way of a verdict, without revealing one."""
        return start_bakeoff(self.actor, is_check=True, **body)
