"""A refused comparison's remedies, as flags or as lines of the policy."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tessera.cli.conditions import spell_conditions
from tessera_core.errors import Refusal
from tessera_core.remedies import Remedy, as_records

_Conditions = list[dict[str, Any]]


class RunFile(NamedTuple):
    path: str
    where: _Conditions


def print_compare_remedies(
    remedies: Sequence[Remedy], files: Mapping[str, RunFile], side: str | None = None
) -> None:
    """`side` is the one whose file was refused."""
    from tessera.cli.remedies import print_remedies  # Loads rich.

    exact = list(remedies)
    if side and (of_rows := [each for each in remedies if "where" in each.settings]):
        others = [each for each in remedies if each not in of_rows]
        exact = (_for_both(of_rows[0], files, side) or of_rows) + others
    print_remedies(as_records(exact), _spell)


def _spell(remedy: Remedy) -> str:
    from tessera_flows.suites.policy_text import spell_change

    if "policy" in remedy.settings:
        return spell_change(remedy.settings["policy"])
    if "id_column" in remedy.settings:
        return shlex.join(["--id", remedy.settings["id_column"]])
    flags = remedy.settings.items()
    return " ".join(spell_conditions(each, f"--{key.replace('_', '-')}") for key, each in flags)


def _for_both(remedy: Remedy, files: Mapping[str, RunFile], side: str) -> list[Remedy]:
    """A stored remedy knows one file, and may lack its values. Here both files are at hand."""
    from tessera_flows.suites.identifying import MOST_RUNS_OFFERED, keeping

    columns = [each["column"] for each in remedy.settings["where"]]
    runs = {name: _runs_in(file, columns) for name, file in files.items()}
    candidates, baselines = runs.values()
    shared = [each for each in candidates if each in baselines]
    if len(candidates) < 2 or len(baselines) < 2:
        return [
            keeping(remedy.need, each, f"{side}_where") for each in runs[side][:MOST_RUNS_OFFERED]
        ]
    if files["candidate"] == files["baseline"] or not shared:
        choice = {"candidate_where": candidates[1], "baseline_where": baselines[0]}
        return [Remedy(remedy.need, "Say which run is which", choice, is_example=True)]
    return [keeping(remedy.need, each) for each in shared[:MOST_RUNS_OFFERED]]


def _runs_in(given: RunFile, columns: list[str]) -> list[_Conditions]:
    from tessera_core.tables.layout import Limits
    from tessera_core.tables.violations import UnusableFile
    from tessera_flows.suites.identifying import runs_in
    from tessera_flows.suites.tools import open_run
    from tessera_site.client.files import opened

    if not Path(given.path).is_file():  # A pipe cannot be read again.
        return []
    with suppress(Refusal, UnusableFile), opened(given.path) as content:
        no_limits = Limits(*[1 << 40] * 3)
        file = open_run(content.stream.read(), file_format=content.format, limits=no_limits)
        file.select(given.where)
        return runs_in(file, columns) if file.has(*columns) else []
    return []
