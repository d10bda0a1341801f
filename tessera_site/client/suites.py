"""Comparisons of case runs, whether a server makes them or this process does."""

import os
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from msgspec import structs

from tessera_core.errors import InvalidArgument
from tessera_flows.suites.policy import LONGEST_POLICY, read_policy
from tessera_flows.suites.results import Compared
from tessera_site.client.failures import JobFailed
from tessera_site.client.files import Content, Table, opened
from tessera_site.client.uploading import Progress, Uploader

Conditions = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_RUN_ID = re.compile(r"run_[0-9a-z]{26}")
_COMPARISON = re.compile(r"cpn_[0-9a-z]{26}|(sha256:)?([0-9a-f]{64})")


class SuiteClient(AbstractContextManager[Any]):
    on_progress: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def compare(
        self,
        candidate: Table,
        baseline: Table,
        *,
        policy: os.PathLike[str] | str | Mapping[str, Any],
        entity_type: str | None = None,
        id: str | None = None,
        where: Conditions = (),
        candidate_where: Conditions = (),
        baseline_where: Conditions = (),
    ) -> Compared:
        """Each side is a case run's id, a path or a frame. The policy is a path or a mapping.

        `id` names the files' id column, and `where` selects their rows by the API's conditions.
        """
        declared = read_policy(policy if isinstance(policy, Mapping) else _policy_bytes(policy))
        tables = {"candidate": candidate, "baseline": baseline}
        own = {"candidate": _listed(candidate_where), "baseline": _listed(baseline_where)}
        stored = {
            side: given
            for side, given in tables.items()
            if isinstance(given, str) and _RUN_ID.fullmatch(given)
        }
        if any(map(own.get, stored)) or (len(stored) == len(tables) and (id or where)):
            raise InvalidArgument(
                "invalid_value",
                "A stored run's ids and rows were settled when it was read. Give its file.",
            )
        sides = {}
        for side, table in tables.items():
            try:
                sides[f"{side}_run_id"] = stored.get(side) or self.case_run(
                    table, entity_type=entity_type, id=id, where=_listed(where) + own[side]
                )
            except JobFailed as failure:
                failure.record["side"] = side
                raise
        # The stored comparison may have been made of other runs with the same content.
        return structs.replace(self._run_comparison(**sides, policy=declared.as_json()), **sides)

    def case_run(
        self,
        table: Table,
        *,
        name: str | None = None,
        entity_type: str | None = None,
        id: str | None = None,
        where: Conditions = (),
    ) -> str:
        """Stores a run, and returns its id."""
        if entity_type is not None:
            require_one_word(entity_type)
        fields = {
            "name": name,
            "entity_type": entity_type,
            "id_column": id,
            "where": _listed(where),
        }
        # With a source's limits, since a file of cases often holds every prompt and answer.
        upload_id = self.upload(table, for_source=True)
        return self._register_run(upload_id=upload_id, **{k: v for k, v in fields.items() if v})

    def comparison(self, reference: str) -> Compared:
        """A stored one, by its id or its fingerprint."""
        match = _COMPARISON.fullmatch(reference)
        if match is None:
            raise InvalidArgument(
                "invalid_value",
                "Name a comparison by its `cpn_` id, or by the `sha256:` that `compare` printed.",
            )
        return self._find_comparison(f"sha256:{match[2]}" if match[2] else reference)

    def upload(self, table: Table, *, for_source: bool = False) -> str:
        """Returns the upload's id."""
        with self._uploader() as uploader:
            return uploader.start(table, for_source=for_source).result()

    def _uploader(self) -> Uploader:
        return Uploader(self._upload, self.on_progress, self._leave_thread)

    def _leave_thread(self) -> None:
        """Frees what an upload has opened in a thread of its own."""

    @abstractmethod
    def _upload(self, content: Content, for_source: bool) -> str: ...

    @abstractmethod
    def _register_run(self, **body: Any) -> str: ...

    @abstractmethod
    def _run_comparison(self, **body: Any) -> Compared: ...

    @abstractmethod
    def _find_comparison(self, reference: str) -> Compared: ...


def require_one_word(entity_type: str) -> None:
    if not re.fullmatch(r"[-\w]{1,64}", entity_type, re.ASCII):
        raise InvalidArgument("invalid_value", "An entity type is one word, such as `customer`.")


def _listed(where: Conditions) -> list[Mapping[str, Any]]:
    if isinstance(where, str):
        example = '{"column": "filter", "comparison": "=", "value": "strict"}'
        raise InvalidArgument("invalid_value", f"A condition is a mapping, such as {example}.")
    return [where] if isinstance(where, Mapping) else list(where)


def _policy_bytes(path: os.PathLike[str] | str) -> bytes:
    with opened(path) as content:
        return content.stream.read(LONGEST_POLICY + 1)
