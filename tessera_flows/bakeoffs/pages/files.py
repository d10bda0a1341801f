"""The step that takes a bake-off's files, or changes those of an earlier one."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from django import forms
from django.shortcuts import redirect
from django.urls import reverse

from evaluations.declarations import MOST_CANDIDATES
from protocols.terms import MOST_COMPARATORS
from tessera_core.datasets.pages.sources import MOST_FILES
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.forms import FormPage, Section
from tessera_core.remedies import Remedy
from tessera_core.uploads.models import Upload
from tessera_core.uploads.pages import FilesField, store_file
from tessera_flows.bakeoffs.declarations import COLUMN_ROLES, FILE_OPTIONS, models_of
from tessera_flows.bakeoffs.models import Bakeoff

TITLES = {
    "labels": "Outcomes",
    "events": "Events",
    "model": "The model's scores",
    "comparator": "Today's scores",
    "test_ids": "Test ids",
}
MOST = dict.fromkeys(TITLES, 1) | {
    "events": MOST_FILES,
    "model": MOST_CANDIDATES,
    "comparator": MOST_COMPARATORS,
}
OF_SOURCES = ("labels", "events")


def files_in(request: dict[str, Any], part: str) -> list[dict[str, Any]]:
    """With the scores that are columns of the outcomes, which have no `upload_id`."""
    if part == "model":
        return models_of(request)
    if part == "comparator":
        return list(request.get("comparators", ()))
    return [request[part]] if part in request else []


class Step(FormPage):
    """The query gives uploads by their parts, and as `like` a bake-off to begin from.

    Each `remedy...` in it is the place of one of that bake-off's remedies, to be taken.
    """

    section = "bakeoffs"
    template = "bakeoffs/step.html"

    @cached_property
    def earlier(self) -> Bakeoff | None:
        like = self.request.GET.get("like")
        return self.actor.get(Bakeoff.objects.all(), like) if like else None

    @cached_property
    def taken(self) -> list[Remedy]:
        query = self.request.GET
        places = {query[name] for name in query if name.startswith("remedy")}
        offered = self.earlier.remedies if self.earlier else []
        return [each for place, each in enumerate(offered) if str(place) in places]

    @cached_property
    def earlier_request(self) -> dict[str, Any]:
        """With the remedies that were taken."""
        request: dict[str, Any] = deepcopy(self.earlier.request) if self.earlier else {}
        if not self.taken:
            return request
        from tessera_flows.bakeoffs.files import files_of  # Loads polars.

        entries = (entry for part in TITLES for entry in files_in(request, part))
        names = (each.name for each in files_of(self.actor, request).with_columns)
        files = dict(zip(names, entries, strict=True))
        for remedy in self.taken:
            for key, value in remedy.settings.items():
                place = request
                if key in COLUMN_ROLES | FILE_OPTIONS:
                    part = "column_mapping" if key in COLUMN_ROLES else "options"
                    place = files[str(remedy.file)].setdefault(part, {})
                place[key] = value
                if value is None:
                    del place[key]
        return request

    @cached_property
    def uploads(self) -> dict[str, list[Upload]]:
        ids = {part: self.request.GET.getlist(part) for part in MOST}
        for part, most in MOST.items():
            if len(ids[part]) > most:
                raise InvalidArgument("too_many_files", f"{TITLES[part]}: give at most {most}.")
        if self.earlier and not any(ids.values()):
            for part in ids:
                for file in files_in(self.earlier_request, part):
                    ids[part] += file.get("upload_ids") or filter(None, [file.get("upload_id")])
        return {
            part: [self.actor.get(Upload.objects.all(), each) for each in ids[part]] for part in ids
        }


class DropFiles(Step):
    title = "Start a bake-off"
    about = "Drop CSV, Parquet or Excel files as exported. They are matched by entity id."
    step = "Files"
    button = "Upload and preview"

    def sections(self) -> Sequence[Section]:
        happened = Section(
            "What happened",
            self._zone(
                "labels", "A row for each entity, with its outcome. It may hold the scores too."
            )
            | self._zone("events", "Such as orders. Outcomes can be derived from them."),
            "Give outcomes, events, or both. With events, simple reference models compete too.",
            self._zone("test_ids", "Your own hold-out. Without it, Tessera chooses whom to test."),
        )
        predicted = Section(
            "What was predicted",
            self._zone(
                "model", f"Up to {MOST_CANDIDATES} candidates. Without any, you get the bar."
            )
            | self._zone("comparator", f"Up to {MOST_COMPARATORS} files."),
            "If the scores are columns of the outcomes, drop nothing here: you tick them next.",
        )
        kept = {
            f"kept_{part}": fields.some_of(
                f"Keep: {TITLES[part].lower()}",
                {each.id: each.file_name for each in uploads},
                initial=[each.id for each in uploads],
            )
            for part, uploads in self.uploads.items()
            if uploads
        }
        about = (
            "Untick a file to leave it out. One that you drop below takes the place of the file "
            "with its name, or of the only outcomes, model or test ids."
        )
        return [*([Section("The files so far", kept, about)] if kept else []), happened, predicted]

    def _zone(self, part: str, about: str) -> dict[str, forms.Field]:
        return {
            part: FilesField(TITLES[part], about, for_source=part in OF_SOURCES, most=MOST[part])
        }

    def submit(self, **values: Any) -> Any:
        kept = {part: self._kept(part, values) for part in TITLES}
        if not any(kept[part] or part in values for part in OF_SOURCES):
            raise InvalidArgument("no_outcomes", "Drop outcomes or events.", field="labels")
        query: dict[str, Any] = {"like": self.earlier.id} if self.earlier else {}
        for part in TITLES:
            stored = (
                store_file(self.actor, file, is_for_source=part in OF_SOURCES).id
                for file in values.get(part, ())
            )
            query[part] = [*kept[part], *stored]
        return redirect(reverse("bakeoffs-columns", args=[self.actor.environment], query=query))

    def _kept(self, part: str, values: dict[str, Any]) -> list[str]:
        dropped = [file.name for file in values.get(part, ())]
        if dropped and (MOST[part] == 1 or (part == "model" and len(self.uploads[part]) == 1)):
            return []
        ticked = values.get(f"kept_{part}", ())
        kept = [e.id for e in self.uploads[part] if e.id in ticked and e.file_name not in dropped]
        if len(kept) + len(dropped) > MOST[part]:
            raise InvalidArgument("too_many_files", f"That makes over {MOST[part]}.", field=part)
        return kept
