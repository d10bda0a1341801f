"""A bake-off's request before it is sent: each file with a look at it, and columns proposed."""

from dataclasses import dataclass, replace
from typing import Any

from evaluations.bakeoffs.choosing import Chooser
from evaluations.bakeoffs.files import File, Files, files_of
from foundation.datasets.models import NO_TIME
from foundation.datasets.pages.mapping import Sample, sample_of
from foundation.errors import Refusal
from foundation.jobs.failures import JobFailure
from foundation.projects.access import Actor
from foundation.uploads.services import require_usable


@dataclass(frozen=True)
class DraftFile:
    path: str  # in the request
    file: File
    sample: Sample


def draft_files(actor: Actor, request: dict[str, Any]) -> list[DraftFile]:
    """Columns that the request leaves open are filled in where only one is possible."""
    files = files_of(actor, request)
    samples = {file: _sample(file) for file in files}
    for file, sample in samples.items():
        file.columns = sample.columns
    _propose(_without(files, {file for file, sample in samples.items() if sample.fault}))
    paths = {file: f"comparators.{place}" for place, file in enumerate(files.comparators)}
    return [DraftFile(paths.get(file, file.part), file, samples[file]) for file in files]


def _sample(file: File) -> Sample:
    try:
        for upload in file.uploads:
            require_usable(upload)
    except Refusal:
        return Sample(file.uploads[0], fault="This file is no longer stored. Upload it again.")
    return sample_of(file.uploads[0])


def _without(files: Files, unusable: set[File]) -> Files:
    single = {file.part: None for file in unusable if file.part != "comparator"}
    comparators = [file for file in files.comparators if file not in unusable]
    return replace(files, comparators=comparators, **single)


def _propose(files: Files) -> None:
    """The chooser stops at its first doubt, so each doubt is left blank and it goes on."""
    by_name = {file.name: file for file in files}
    while True:
        try:
            Chooser(files, ignore_times=False).choose_columns()
            break
        except JobFailure as doubt:
            about = doubt.record["details"]
            mapping, role = by_name[about["file"]].mapping, about.get("role", "")
            if not role or role.removesuffix("_value") in mapping:
                break
            mapping[role.removesuffix("_value")] = ""
    for file in files:
        file.options = {name: each for name, each in file.options.items() if each != NO_TIME}
