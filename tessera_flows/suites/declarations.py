"""The requests that store a case run, and that compare two."""

from typing import Annotated, Any, TypedDict

from tessera_core.datasets.declarations import Conditions
from tessera_core.declarations import EntityType, Field, inline_schema
from tessera_flows.suites.policy import Policy

_POLICY = inline_schema(Policy) | {"required": ["version", "rules"]}


class CaseRunOptions(TypedDict, total=False):
    name: Annotated[str, Field("Default: the file's name.", most=255)]
    entity_type: EntityType
    id_column: Annotated[str, Field("Default: found by its name.", most=255)]
    where: Annotated[Conditions, Field("What a row must satisfy.", most=20)]


class NewCaseRun(CaseRunOptions):
    upload_id: Annotated[str, Field("CSV, JSON or Parquet. Its bytes are discarded once read.")]


class NewComparison(TypedDict):
    candidate_run_id: str
    baseline_run_id: str
    # The service checks it, so that every interface names a faulty rule in the same way.
    policy: Annotated[
        Any,
        Field(
            "The policy as an object, or as YAML text.",
            schema={"oneOf": [_POLICY, {"type": "string"}]},
        ),
    ]
