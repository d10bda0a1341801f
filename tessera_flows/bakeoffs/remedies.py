"""Remedies as changes to a bake-off's request."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from tessera_core.remedies import Remedy, distinct
from tessera_flows.bakeoffs.declarations import COLUMN_ROLES, FILE_OPTIONS
from tessera_flows.bakeoffs.models import Bakeoff


def for_bakeoff(remedies: Iterable[Remedy], request: Mapping[str, Any]) -> Iterator[Remedy]:
    """A build's `split` becomes the field that gives it, unless the request has the other kind."""
    for remedy in remedies:
        split = remedy.settings.get("split")
        if not split:
            yield remedy
        elif split["method"] == "temporal" and "test_ids" not in request:
            yield replace(remedy, settings={"test_from": split["test_from"]})
        elif split["method"] == "listed" and "test_from" not in request:
            mapping = {"entity_id": split["entity_id_column"]}
            listed = {"upload_id": request["model"]["upload_id"], "column_mapping": mapping}
            yield replace(remedy, settings={"test_ids": listed})


def remedies_of(bakeoff: Bakeoff) -> list[Remedy]:
    """Those of its failure, or of its preflight."""
    faults = [bakeoff.failure] if bakeoff.failure else bakeoff.findings or []
    return distinct(Remedy(**each) for fault in faults for each in fault.get("remedies", ()))


def applied(
    request: dict[str, Any], remedies: Iterable[Remedy], names: Iterable[str]
) -> dict[str, Any]:
    """The request with these remedies taken. `names` are its files', in their order."""
    request = deepcopy(request)
    entries = [
        *(request[part] for part in ("labels", "events", "model") if part in request),
        *request.get("comparators", ()),
        *filter(None, [request.get("test_ids")]),
    ]
    files = dict(zip(names, entries, strict=True))
    for remedy in remedies:
        for key, value in remedy.settings.items():
            place = request
            if key in COLUMN_ROLES | FILE_OPTIONS:
                part = "column_mapping" if key in COLUMN_ROLES else "options"
                place = files[str(remedy.file)].setdefault(part, {})
            place[key] = value
            if value is None:
                del place[key]
    return request
