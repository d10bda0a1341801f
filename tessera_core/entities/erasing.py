"""One pass over an environment's files, for all the waiting deletions of one scope."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db import transaction
from polars import Series

from tessera_core.entities import crypto, reviews, scheduling
from tessera_core.entities.coordination import Overtaken
from tessera_core.entities.holders import Erased, Holder, Order, find_holders, gathered
from tessera_core.entities.matching import Found, Wanted
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.rewriting import upload_holders
from tessera_core.entities.scope import Reach, Scope
from tessera_core.entities.services import count_erasure, lock_environment
from tessera_core.entities.spelling import as_series, canonical, likeness
from tessera_core.entities.tombstones import deleted_among
from tessera_core.jobs import queue
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.outages import DISK_FULL, outage_behind
from tessera_core.jobs.runner import Attempt, Superseded
from tessera_core.projects.ids import new_id
from tessera_core.tables.cutting.outcome import FAILURES

logger = logging.getLogger(__name__)

_SAVED = (
    *("status", "failure", "outcome", "rows_removed", "other_rows_naming_entity"),
    *("review_reason", "untyped", "similar", "turn", "is_owed", "is_provisional"),
)
# Of each deletion, by spelling: its own rows to cut, its untyped rows and its similar rows.
_Shares = dict["_Request", tuple[Counter[str], ...]]


class MustYield(Exception):
    """A job that has already started over once is running, and nothing has been cut yet."""


def holders_in(environment_id: str) -> list[Holder]:
    """Uploads come first, and then what was derived from them."""
    return [*upload_holders(environment_id), *gathered(find_holders, environment_id=environment_id)]


def by_scope(deletions: Iterable[Deletion]) -> dict[Scope, list[Deletion]]:
    groups: dict[Scope, list[Deletion]] = {}
    for each in deletions:
        groups.setdefault(Scope.of(each), []).append(each)
    return groups


def has_rows_to_cut(deletions: Sequence[Deletion], subject_ids: Collection[str]) -> bool:
    holders = [
        each for each in holders_in(deletions[0].environment_id) if each.subject_id in subject_ids
    ]
    for scope, group in by_scope(each for each in deletions if each.encrypted_ids).items():
        wanted = Wanted(scope, (each for deletion in group for each in _Request(deletion).ids))
        for holder in holders:
            try:
                if wanted.find(holder).to_cut:
                    return True
            except JobFailure:  # A file went meanwhile, so a rewrite is likely under way.
                return True
            finally:
                holder.forget()
    return False


class _Request:
    """One deletion in a pass, and what has been found of its ids."""

    def __init__(self, deletion: Deletion) -> None:
        self.deletion = deletion
        given = canonical(as_series(crypto.decrypt(deletion.encrypted_ids)))
        self.given, self.alike = given.to_list(), likeness(given).to_list()
        self.ids = list(dict.fromkeys(self.given))
        self._saved_positions = deletion.found_positions

    @cached_property
    def parts(self) -> dict[str, Part]:
        return {part.subject_id: part for part in self.deletion.parts.all()}

    def reload(self, subject_id: str) -> None:
        """Forgets what has not been saved of a part, such as a cut that was rolled back."""
        self.parts.pop(subject_id, None)
        saved = self.deletion.parts.filter(subject_id=subject_id)
        self.parts.update({part.subject_id: part for part in saved})

    def part(self, subject_id: str, id_columns: list[dict[str, Any]]) -> Part:
        if subject_id not in self.parts:
            self.parts[subject_id] = Part(
                id=new_id(Part.id_prefix),
                environment_id=self.deletion.environment_id,
                deletion=self.deletion,
                subject_id=subject_id,
                id_columns=id_columns,
            )
        return self.parts[subject_id]

    def share_of(self, found: "_Spelled") -> tuple[Counter[str], ...]:
        """Its own rows to cut, untyped rows and similar rows. It notes which ids had any."""
        shares = []
        for name, index, keys in (
            ("found_positions", found.to_cut, self.given),
            ("untyped_positions", found.untyped, self.given),
            ("similar_positions", found.similar, self.alike),
        ):
            hits = {place: index[key] for place, key in enumerate(keys, start=1) if key in index}
            shares.append(Counter({key: n for rows in hits.values() for key, n in rows.items()}))
            setattr(self.deletion, name, sorted({*getattr(self.deletion, name), *hits}))
        return tuple(shares)

    def save_positions(self, *, is_final: bool = False) -> None:
        """Call it with the environment locked: a job that cut its rows first adds to them too."""
        deletion, row = self.deletion, Deletion.objects.filter(id=self.deletion.id)
        if not is_final and deletion.found_positions == self._saved_positions:
            return
        self._saved_positions = deletion.found_positions
        stored = row.values_list("found_positions", flat=True).get()
        found = sorted({*stored, *deletion.found_positions, *deletion.untyped_positions})
        row.update(
            found_positions=found,
            untyped_positions=deletion.untyped_positions,
            similar_positions=deletion.similar_positions,
            ids_found=len({self.given[place - 1] for place in found}) if is_final else None,
        )


class _Spelled:
    """A holder's rows by spelling, under the form in which a request has the id."""

    def __init__(self, found: Found) -> None:
        self.to_cut = _by_form(found.to_cut, canonical)
        self.untyped = _by_form(found.untyped, canonical)
        self.similar = _by_form(found.similar, likeness)


def _by_form(rows: Counter[str], form: Callable[[Series], Series]) -> dict[str, dict[str, int]]:
    index: dict[str, dict[str, int]] = {}
    for key, spelling in zip(form(as_series(rows)).to_list(), rows, strict=True):
        index.setdefault(key, {})[spelling] = rows[spelling]
    return index


class Erasure:
    """It only reads until it finds something to cut, so that absent ids disturb nobody."""

    def __init__(self, deletions: Sequence[Deletion], attempt: Attempt) -> None:
        """They all have one scope. One with no ids left has only to be ended."""
        self._attempt, self._first = attempt, deletions[0]
        self._scope, self._environment_id = Scope.of(self._first), self._first.environment_id
        self._requests = [_Request(each) for each in deletions if each.encrypted_ids]
        ids = (each for request in self._requests for each in request.ids)
        self._wanted = Wanted(self._scope, ids)
        self._seen: dict[str, str] = {}
        self._failures: dict[str, tuple[Holder, JobFailure]] = {}
        self._is_stirred = False  # Since the holders were last listed.

    def run(self, *, failure: JobFailure | None = None) -> None:
        """With a `failure`, such as that of finding its ids, every holder fails with it."""
        while self._requests:
            # Jobs go on meanwhile, and may publish what they read from a file before it was cut.
            self._is_stirred, is_first = False, not self._seen
            holders = holders_in(self._environment_id)
            self._forget_all_but(holders)
            for done, holder in enumerate(holders):
                if self._seen.get(holder.subject_id) != holder.version:
                    self._visit(holder, 0.9 * done / len(holders) if is_first else 0.9, failure)
                    self._seen[holder.subject_id] = holder.version
                    holder.forget()
            with transaction.atomic():
                self._fence(0.9)
                if not (self._is_stirred or self._has_unused_uploads_in_use()):
                    self._save_all()
                    return

    def _forget_all_but(self, holders: list[Holder]) -> None:
        for subject_id in self._seen.keys() - {each.subject_id for each in holders}:
            del self._seen[subject_id]
            self._failures.pop(subject_id, None)
            for request in self._requests:
                request.reload(subject_id)

    def _has_unused_uploads_in_use(self) -> bool:
        """Whoever took one up has not seen that it was to be reviewed, and would never clear it."""
        parts = (part for request in self._requests for part in request.parts.values())
        unused = {part.subject_id for part in parts if part.review_reason == reviews.UNUSED_UPLOAD}
        if not unused:
            return False
        now = {each.subject_id: each.version for each in upload_holders(self._environment_id)}
        return any(now.get(each) != self._seen.get(each) for each in unused & self._seen.keys())

    def _visit(self, holder: Holder, progress: float, failure: JobFailure | None) -> None:
        self._failures.pop(holder.subject_id, None)
        try:
            if self._wanted.reach(holder) != Reach.NONE:
                self._guard_against_killers(holder, progress)
                if failure:
                    raise failure
                holder.settle()
                self._treat(holder, progress)
        except (Superseded, MustYield):
            raise
        except FAILURES as error:
            self._failures[holder.subject_id] = holder, _failure_of(error, holder)
            self._is_stirred = True  # If it changed under the pass, it gets another visit.
            for request in self._requests:
                request.reload(holder.subject_id)

    def _guard_against_killers(self, holder: Holder, progress: float) -> None:
        """A file that kills its worker must not keep the entities in every other."""
        job = self._attempt.job
        tries = job.attempts - job.excused_attempts
        if tries == queue.MAX_ATTEMPTS and queue.subject_of(job).filter(
            working_on=holder.subject_id
        ):
            raise JobFailure("worker_lost", "The worker stopped on it. It may be short of memory.")
        if tries == queue.MAX_ATTEMPTS - 1:
            self._attempt.report_progress(progress, working_on=holder.subject_id)

    def _treat(self, holder: Holder, progress: float) -> None:
        found = self._wanted.find(holder)
        spelled = _Spelled(found)
        shares = {request: request.share_of(spelled) for request in self._requests}
        # The holder's own spellings too, since an email address is cut in any case.
        ids = [*self._wanted.within(self._wanted.reach(holder)), *found.to_cut]
        owed = Part.objects.filter(
            environment=self._environment_id, subject_id=holder.subject_id, is_owed=True
        )
        is_owed = not self._first.validate_only and owed.exists()
        if is_owed:
            ids += self._add_overdue(holder, found)
        must_cut = not self._first.validate_only and bool(found.to_cut or is_owed)
        erased = holder.inspect(ids, self._scope) if ids and not must_cut else Erased()
        if self._first.validate_only:
            erased = self._as_if_cut(holder, erased, shares)
        elif must_cut or erased.is_a_change:
            erased = self._erase(holder, found, ids, shares, progress)

        # Other rows, or a file that cannot be read, may name ids that were out of reach.
        is_whole = erased.outcome == Part.Outcome.PURGED or {*ids, *spelled.untyped}.issuperset(
            self._wanted.ids
        )
        findings = self._findings(holder, self._requests, erased if is_whole else None, spelled)
        for request, (_, untyped, similar) in shares.items():
            part, own = request.part(holder.subject_id, holder.id_columns), findings[request]
            part.status, part.failure = Progress.COMPLETED, None
            part.untyped = reviews.hashed(self._environment_id, untyped)
            part.similar = reviews.hashed(self._environment_id, similar)
            part.other_rows_naming_entity = own.other_rows_naming_entity
            part.is_provisional = own.is_provisional
            if own.outcome == Part.Outcome.KEPT and part.outcome != Part.Outcome.REWRITTEN:
                part.outcome = Part.Outcome.KEPT
            is_shared = part.review_reason == reviews.SHARED_WITH_OTHER_TYPE
            reviews.set_reason(part, part.review_reason if is_shared else own.review_reason)
        if holder.records_naming(self._wanted.ids):
            for request in self._requests:
                for subject_id in holder.records_naming(request.ids):
                    _flag(request.part(subject_id, []), holder.naming_reason)
        if is_owed or self._requests[0].parts[holder.subject_id].turn:
            with transaction.atomic():
                self._fence(progress)
                owed.update(is_owed=False)
                self._save(holder.subject_id, is_owed=False)

    def _add_overdue(self, holder: Holder, found: Found) -> list[str]:
        """Whoever else a deletion that failed, or died, was to take out of it."""
        for kind in holder.kinds:
            rows = found.by_columns[kind.columns]
            holder.scan(
                kind.columns,
                lambda ids, kind=kind, rows=rows: rows.update(  # type: ignore[misc]
                    set(deleted_among(ids, self._environment_id, kind)).difference(rows)
                ),
            )
        return list(found.to_cut)

    def _erase(
        self, holder: Holder, found: Found, ids: list[str], shares: _Shares, progress: float
    ) -> Erased:
        self._mark(holder, progress)
        result = Erased()

        def record(erased: Erased) -> None:
            nonlocal result
            self._fence(progress)
            result = erased
            if erased.outcome == Part.Outcome.REWRITTEN:
                reviews.note_cut(self._environment_id, holder.subject_id, list(found.to_cut))
            self._credit(holder, erased, shares)
            self._save(holder.subject_id)

        def flag(upload_id: str) -> None:
            for request, (cut, *_) in shares.items():
                if cut:
                    _flag(
                        request.part(upload_id, holder.id_columns), reviews.SHARED_WITH_OTHER_TYPE
                    )
            self._save(upload_id)

        by_columns = {columns: list(rows) for columns, rows in found.by_columns.items()}
        ids = list(dict.fromkeys(ids))
        holder.erase(Order(self._scope, by_columns, ids, self._first, self._attempt, record, flag))
        return result

    def _as_if_cut(self, holder: Holder, erased: Erased, shares: _Shares) -> Erased:
        rows = sum(cut.total() for cut, *_ in shares.values())
        if rows and erased.outcome == Part.Outcome.UNTOUCHED:
            erased = replace(erased, outcome=Part.Outcome.REWRITTEN, rows_removed=rows)
        self._credit(holder, erased, shares)
        return erased

    def _credit(self, holder: Holder, erased: Erased, shares: _Shares) -> None:
        """Shares a cut out among the deletions. It adds to what an attempt that died had cut."""
        owners = [request for request, (cut, *_) in shares.items() if cut] or self._requests
        for request in owners if erased.outcome != Part.Outcome.UNTOUCHED else ():
            part = request.part(holder.subject_id, holder.id_columns)
            part.outcome = erased.outcome
            if erased.rows_removed:
                is_alone = len(owners) == 1
                part.rows_removed += erased.rows_removed if is_alone else shares[request][0].total()

    def _findings(
        self, holder: Holder, requests: list[_Request], erased: Erased | None, spelled: _Spelled
    ) -> dict[_Request, Erased]:
        """What each must have reviewed. Halving finds the few that a file still names."""
        if erased is None:
            wanted = (each for request in requests for each in request.ids)
            ids = [each for each in wanted if each not in spelled.untyped]
            ids += [spelling for each in ids for spelling in spelled.to_cut.get(each, ())]
            erased = holder.inspect(ids, self._scope) if ids else Erased()
        if len(requests) == 1 or not erased.review_reason:
            return dict.fromkeys(requests, erased)
        halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return {
            request: own
            for half in halves
            for request, own in self._findings(holder, half, None, spelled).items()
        }

    @transaction.atomic
    def _mark(self, holder: Holder, progress: float) -> None:
        """From here on, no job that read the holder can publish, and new ones wait."""
        self._fence(progress)
        if scheduling.must_yield(self._environment_id):
            raise MustYield
        turn = count_erasure(self._environment_id)
        for request in self._requests:
            part = request.part(holder.subject_id, holder.id_columns)
            part.status, part.turn = Progress.RUNNING, turn
        self._save(holder.subject_id, is_owed=True)
        for request in self._requests:
            request.save_positions()
        self._is_stirred = True

    def _fence(self, progress: float) -> None:
        lock_environment(self._environment_id)
        self._attempt.report_progress(progress)

    def _save(self, subject_id: str, **fields: bool) -> None:
        parts = [each.parts[subject_id] for each in self._requests if subject_id in each.parts]
        for part in parts:
            vars(part).update(fields)
        _upsert(parts)

    def _save_all(self) -> None:
        for request in self._requests:
            for subject_id, (holder, failure) in self._failures.items():
                part = request.part(subject_id, holder.id_columns)
                part.status, part.failure = Progress.FAILED, failure.record
                part.is_owed = not self._first.validate_only
            for part in request.parts.values():
                if part.status == Progress.RUNNING:  # Its subject has gone, or holds nothing now.
                    part.status, part.is_owed = Progress.COMPLETED, False
                    part.outcome = part.outcome or Part.Outcome.UNTOUCHED
            request.save_positions(is_final=True)
        _upsert([part for request in self._requests for part in request.parts.values()])


def _failure_of(error: BaseException, holder: Holder) -> JobFailure:
    if isinstance(error, JobFailure):
        return error
    if outage := outage_behind(error):
        if outage.reason != DISK_FULL:
            raise error
        return JobFailure(outage.reason, outage.message)
    if not isinstance(error, Overtaken):
        logger.error("Could not erase from %s.", holder.subject_id, exc_info=error)
    words = "Tessera failed, not your input. The service log has the cause."
    return JobFailure("internal_error", words)


def _flag(part: Part, reason: str) -> None:
    part.status, part.outcome, part.review_reason = Progress.COMPLETED, Part.Outcome.KEPT, reason


def _upsert(parts: list[Part]) -> None:
    Part.objects.bulk_create(
        parts, update_conflicts=True, update_fields=_SAVED, unique_fields=["id"]
    )
