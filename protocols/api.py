from typing import Any

from protocols.models import Protocol
from protocols.serializers import NewProtocol, ProtocolSerializer
from protocols.services import declare_protocol
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import writes


class Protocols(ArchivableCollection):
    """Tests declared in advance: labels, metrics, comparators, margins and bands."""

    queryset = Protocol.objects.all()
    shape = ProtocolSerializer

    @writes(NewProtocol, 201)
    def create(self, **body: Any) -> Protocol:
        """Declare a protocol, before building the dataset. It can never be changed."""
        return declare_protocol(self.actor, **body)
