"""Works out which records can lose their stored files, and why the others cannot."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from tessera_core.projects.archivable import Lineage, Link, Standing
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import named_files

WHY = {
    "job_running": "The job of {by} is queued or running, and needs it.",
    "model_promoted": "The champion {by} needs it.",
    "not_archived": "It is not archived.",
    "needed_by_record": "It is an input of {by}, which is not archived.",
    "needed_by_report": "It is an input of the report {by}, which is not archived.",
    "file_shared": "Its file is also that of {by}, which is not purged with it.",
    "no_files": "It has no stored file of its own.",
}


class Use(NamedTuple):
    reason: str
    by: str = ""


class Plan:
    """With a `cutoff`, what was archived after it counts as not archived."""

    def __init__(
        self, environment_id: str, *, cutoff: datetime | None, include_reported: bool
    ) -> None:
        self.lineage = Lineage(environment_id)
        self._nodes = {key: node for key, node in self.lineage.nodes.items() if not node.purged_at}
        self.archived = {
            record_id
            for record_id, node in self._nodes.items()
            if node.archived_at and (cutoff is None or node.archived_at <= cutoff)
        }
        self._keys: dict[str, set[str]] = defaultdict(set)
        self._holders: dict[str, set[str]] = defaultdict(set)
        for file in named_files(f"{environment_id}/"):
            self._keys[file.record_id].add(file.key)
            self._holders[file.key].add(file.record_id)
        unused = Upload.objects.filter(environment=environment_id, status__in=Upload.OPEN)
        self._unused = set(unused.exclude(storage_key="").values_list("id", flat=True))
        self._find_owners()
        self._uses = self._in_use(include_reported)
        self.going: set[str] = set()
        self.kept: dict[str, Use] = {}

    def choose(self, offered: Iterable[str], *, named: Collection[str] = ()) -> None:
        """Sorts them into `going`, with their parts, and `kept`."""
        offered = {each for each in offered if each in self._nodes}
        chosen = {each for each in offered if self.keys_of(each)}
        uses = {each: Use("not_archived") for each in chosen - self.archived} | self._uses
        going = {each for start in chosen & self.archived for each in self.with_parts(start)}
        going -= self._uses.keys()
        while stuck := {
            each: use for each in going if (use := self._bar(each, going, chosen, uses))
        }:
            going -= stuck.keys()
            uses |= stuck
        self.going = going
        self._add_spare_copies()
        self.kept = {
            each: uses[each] if each in chosen else Use("no_files")
            for each in sorted(offered - going)
            if each in named or (each in chosen and not self._owners[each])
        }

    @property
    def leaders(self) -> list[str]:
        """Those that go, less the parts that go with another."""
        return sorted(each for each in self.going if self.going.isdisjoint(self._owners[each]))

    @property
    def report_ids(self) -> list[str]:
        """The reports that lose an input."""
        return sorted(
            record_id
            for record_id, node in self._nodes.items()
            if node.kind.standing == Standing.REPORT
            and any(link.held in self.going for link in self.lineage.links.get(record_id, ()))
        )

    def with_parts(self, record_id: str) -> list[str]:
        return [record_id, *(n for part in self._parts[record_id] for n in self.with_parts(part))]

    def keys_of(self, record_id: str, among: Collection[str] | None = None) -> set[str]:
        parts = (each for each in self.with_parts(record_id) if among is None or each in among)
        return {key for each in parts for key in self._keys[each]}

    def others_holding(self, key: str) -> set[str]:
        """Identical uploads may share one stored file, which goes with the last of them."""
        return self._holders[key] - self.going

    def _add_spare_copies(self) -> None:
        """A bake-off's uploads share the files of its records, and must not keep them stored."""
        for key in {key for each in self.going for key in self._keys[each]}:
            spares = self.others_holding(key)
            if spares <= self._unused and spares.isdisjoint(self._uses):
                owner = min(self._holders[key] - spares)
                self.going |= spares
                self._parts[owner] |= spares
                for each in spares:
                    self._owners[each].add(owner)

    def _find_owners(self) -> None:
        """A part belongs to those who need it or, with none, to those who brought it."""
        self._firm: dict[str, set[str]] = defaultdict(set)
        self._owners: dict[str, set[str]] = defaultdict(set)
        self._parts: dict[str, set[str]] = defaultdict(set)
        for holder in self._nodes:
            for link in self.lineage.links.get(holder, ()):
                if link.is_owned and link.held in self._nodes:
                    (self._owners if link.is_loose else self._firm)[link.held].add(holder)
        self._owners |= self._firm
        for part, owners in self._owners.items():
            for owner in owners:
                self._parts[owner].add(part)

    def _in_use(self, include_reported: bool) -> dict[str, Use]:
        def needed(link: Link) -> bool:
            return link.holder in self._nodes and not link.is_loose

        def unarchived(standing: Standing) -> list[str]:
            listed = self._nodes.keys() - self.archived
            return sorted(each for each in listed if self._nodes[each].kind.standing == standing)

        claims: list[tuple[str, list[str], Callable[[Link], bool]]] = [
            ("job_running", self.lineage.running, lambda link: link.holder in self._nodes),
            ("model_promoted", self.lineage.promoted, needed),
            ("needed_by_record", unarchived(Standing.INPUT), needed),
            ("needed_by_report", [] if include_reported else unarchived(Standing.REPORT), needed),
        ]
        uses: dict[str, Use] = {}
        for reason, holders, follows in claims:
            for held, by in self.lineage.below(holders, follows).items():
                is_own = held == by and reason == "needed_by_record"
                uses.setdefault(held, Use("not_archived") if is_own else Use(reason, by))
        return uses

    def _bar(
        self, record_id: str, going: set[str], chosen: set[str], uses: dict[str, Use]
    ) -> Use | None:
        """A record goes with all the parts that it needs, and a part with all its owners."""
        is_own_choice = record_id in chosen and record_id in self.archived
        if others := (self._firm if is_own_choice else self._owners)[record_id] - going:
            return Use("file_shared", min(others))
        for part in sorted(self._parts[record_id] - going):
            if record_id in self._firm[part]:
                use = uses[part]
                return Use("file_shared", use.by) if use.reason == "needed_by_record" else use
        if not self.keys_of(record_id, going) and not self._owners[record_id]:
            return next(uses[part] for part in sorted(self._parts[record_id] - going))
        return None
