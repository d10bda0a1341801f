from rest_framework import serializers

from tessera_core.projects.models import UsageRecord
from tessera_core.web.fields import Text
from tessera_core.web.serializers import Resource
from tessera_core.web.viewsets import Collection


class UsageSerializer(Resource):
    usage_id = Text(source="id")
    metric = Text()
    quantity = serializers.FloatField()
    dims = serializers.DictField()
    subject = Text(help_text="The id of what was metered.")


class Usage(Collection):
    """One `build_cpu_seconds` record for each evaluation or backtest that succeeded."""

    queryset = UsageRecord.objects.all()
    shape = UsageSerializer
