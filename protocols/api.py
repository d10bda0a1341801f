from typing import Any, Unpack

from protocols.models import Protocol
from protocols.services import declare_protocol
from protocols.terms import NewProtocol, ProtocolTerms
from tessera_core.declarations import fields_of
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import Text
from tessera_core.web.serializers import Resource
from tessera_core.web.viewsets import writes


class ProtocolSerializer(Resource):
    declaration = NewProtocol
    protocol_id = Text(source="id")
    fingerprint = Text()
    banding_policy_fingerprint = Text()

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name in fields_of(ProtocolTerms):
            fields[name].source = f"terms.{name}"
        return fields


class Protocols(ArchivableCollection):
    """Tests declared in advance: labels, metrics, comparators, margins and bands."""

    queryset = Protocol.objects.all()
    shape = ProtocolSerializer

    @writes(201)
    def create(self, **body: Unpack[NewProtocol]) -> Protocol:
        """Declare a protocol, before building the dataset. It can never be changed."""
        return declare_protocol(self.actor, **body)
