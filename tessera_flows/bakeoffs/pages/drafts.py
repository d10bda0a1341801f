"""A bake-off's request before it is sent: each file with a look at it, and columns proposed."""

from dataclasses import dataclass, replace
from typing import Any

from tessera_core.datasets.pages.mapping import Preview, sample_of
from tessera_core.errors import Refusal
from tessera_core.projects.access import Actor
from tessera_core.uploads.services import require_usable
from tessera_flows.bakeoffs.choosing import Chooser
from tessera_flows.bakeoffs.files import InputFile, InputFiles, files_of


@dataclass(frozen=True)
class DraftFile:
    path: str  # in the request
    file: InputFile
    sample: Preview


def draft_files(actor: Actor, request: dict[str, Any]) -> list[DraftFile]:
    """Columns that the request leaves open are filled in where only one is possible."""
    files = files_of(actor, request)
    samples = {file: _sample(file) for file in files}
    for file, sample in samples.items():
        file.columns = sample.columns
    usable = _without(files, {file for file, sample in samples.items() if sample.fault})
    Chooser(usable, ignore_times=False).propose_columns()
    paths = {file: f"comparators.{place}" for place, file in enumerate(files.comparators)}
    return [DraftFile(paths.get(file, file.part), file, samples[file]) for file in files]


def _sample(file: InputFile) -> Preview:
    try:
        for upload in file.uploads:
            require_usable(upload)
    except Refusal:
        return Preview(file.uploads[0], fault="This file is no longer stored. Upload it again.")
    return sample_of(file.uploads[0])


def _without(files: InputFiles, unusable: set[InputFile]) -> InputFiles:
    single: dict[str, Any] = {each.part: None for each in unusable if each.part != "comparator"}
    comparators = [file for file in files.comparators if file not in unusable]
    return replace(files, comparators=comparators, **single)
