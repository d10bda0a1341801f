"""A bake-off's flags: how they become the client's request, and how a remedy becomes flags."""

import json
import math
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from comparators.declarations import LAST_TARGET
from protocols.terms import ABOUT_THE_VALUE, number_or_column
from tessera.cli.conditions import parse_conditions, spell_conditions
from tessera.cli.local import BadInput
from tessera_core.canonical import rfc3339
from tessera_core.declarations import Declared, fields_of, titled_fields
from tessera_core.documents import BadDocument, load_document
from tessera_core.remedies import Remedy
from tessera_core.tables.options import check_timezone, parse_time
from tessera_core.uploads.unpacking import stem_of
from tessera_flows.bakeoffs.declarations import COLUMN_ROLES, FILE_OPTIONS, BakeoffTerms
from tessera_site.client.files import File, locate

_COUNT = click.IntRange(min=1)
_HAVE_FLAGS = ("all_events", "exported_at")
_SET_KEYS = {k: each for k, each in (COLUMN_ROLES | FILE_OPTIONS).items() if k not in _HAVE_FLAGS}
# The terms that have a flag of their own name, each with its path in the request.
_TERM_FLAGS = {path.split(".")[-1]: (path, each) for path, each in titled_fields(BakeoffTerms)}
_TERM_PATHS = {name: path for name, (path, _) in _TERM_FLAGS.items()} | {
    "value_per_positive": "value_model.value_per_positive"
}


def flag_name(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


_BAKEOFF_OPTIONS = (
    click.option("--labels", metavar="FILE", help="The outcomes."),
    click.option(
        "--table",
        metavar="FILE",
        help="In place of --labels: outcomes and scores. --model and --against name its columns.",
    ),
    click.option("--label", metavar="COLUMN", multiple=True, help="The outcome to predict."),
    click.option(
        "--weight", metavar="COLUMN", help="Of the outcomes: how many entities a row stands for."
    ),
    click.option(
        "--model",
        metavar="[NAME=]FILE",
        multiple=True,
        help="The new scores; up to 50, judged together. Without any, only the bar.",
    ),
    click.option(
        "--against", metavar="[NAME=]FILE", multiple=True, help="Today's scores; up to four."
    ),
    click.option(
        "--metric", multiple=True, help="A criterion. Default: the label's primary metric."
    ),
    click.option("--margin", metavar="METRIC=X", multiple=True, help="What a win must exceed."),
    click.option(
        "--no-worse-than", metavar="METRIC=X", multiple=True, help="Pass if at most X worse."
    ),
    click.option("--slice", metavar="COLUMN", multiple=True, help="Break the results down by it."),
    click.option(
        "--reference-group",
        metavar="COLUMN=VALUE",
        multiple=True,
        help="What a slice column's other groups are compared with. Default: the largest.",
    ),
    click.option("--value-per-positive", metavar="X|COLUMN", help=ABOUT_THE_VALUE),
    *(
        click.option(
            flag_name(name), type=_COUNT if each.type is int else each.type, help=each.field.about
        )
        for name, (_, each) in _TERM_FLAGS.items()
    ),
    click.option(
        "--protocol", type=click.Path(exists=True, dir_okay=False), help="The test, as YAML."
    ),
    click.option(
        "--test-ids", metavar="FILE", help="Test only these entities: the model's hold-out."
    ),
    click.option("--test-from", metavar="TIME", help="Test only the targets from then on."),
    click.option("--events", metavar="FILE", multiple=True, help="Orders or other events."),
    click.option(
        "--churn-days", type=_COUNT, help="In place of --labels: no event in so many days."
    ),
    click.option(
        "--return-days", type=_COUNT, help="In place of --labels: an event in so many days."
    ),
    click.option("--at", metavar="TIME", multiple=True, help="A prediction date for those two."),
    click.option(
        "--active-days",
        metavar="N|all",
        help="Only entities with an event in so many days before. Default: --churn-days, or all.",
    ),
    click.option(
        "--where",
        metavar="COLUMN=VALUE",
        multiple=True,
        help="Which rows are events. Also !=, < and >.",
    ),
    click.option(
        "--all-events", is_flag=True, help="Count failed, refunded and negative rows too."
    ),
    click.option(
        "--exported",
        metavar="FILE=TIME",
        multiple=True,
        help="When an events file was exported. A later one corrects an earlier one.",
    ),
    click.option("--id", metavar="COLUMN", help="The id column of every file."),
    click.option("--entity-type", metavar="TYPE", help="Such as customer. It narrows deletions."),
    click.option("--timezone", metavar="ZONE", help="The zone of every time that names none."),
    click.option("--ignore-times", is_flag=True, help="Grade all files as one moment."),
    click.option(
        "--set", metavar="FILE.KEY=VALUE", multiple=True, help="One file's column or option."
    ),
    click.option("--seed", type=click.IntRange(min=0), default=0),
)


def bakeoff_options(command: Callable[..., None]) -> Callable[..., None]:
    """The files and the test, as `bakeoff_request` reads them."""
    for option in reversed(_BAKEOFF_OPTIONS):
        command = option(command)
    return command


def bakeoff_request(flags: dict[str, Any]) -> dict[str, Any]:
    for flag, given in flags.items():
        # An unset variable in a script must not turn a gate into a mere bar.
        if given == "" or (isinstance(given, tuple) and "" in given):
            raise BadInput(f"{flag_name(flag)} was given an empty value.")
    if flags["table"] and flags["labels"]:
        raise BadInput("Give --table or --labels, not both.")
    zone = _zone(flags["timezone"])
    request = _files(flags, zone)
    request |= _protocol(flags, request) if flags["protocol"] else _terms(flags)
    if flags["label"]:
        request["label"] = list(flags["label"])
    if flags["weight"]:
        if not _has_outcomes(flags):
            raise BadInput("--weight names a column of --labels or --table, and there is none.")
        request["weight"] = flags["weight"]
    if flags["entity_type"]:
        request["entity_type"] = flags["entity_type"]
    if flags["test_from"]:
        request["test_from"] = _instant(flags["test_from"], zone)
    request |= _window(flags, zone)
    return request | {"ignore_times": flags["ignore_times"], "seed": flags["seed"]}


def spell_remedy(flags: dict[str, Any], remedy: Remedy) -> str:
    """The flags to add to these, with a comment for any that they replace."""
    added, replaced = [], []
    for key, value in remedy.settings.items():
        target = f"{remedy.file}.{key}="
        replaced += [f"--set {shlex.quote(e)}" for e in flags["set"] if e.startswith(target)]
        if value is not None:
            added.append(_as_flags(flags, target, key, value))
    if replaced:
        added += ["# and leave out", *replaced]
    return " ".join(added)


def _as_flags(flags: dict[str, Any], target: str, key: str, value: Any) -> str:
    if value is True and key in flags:
        return flag_name(key)
    if key == "test_ids":
        column = f"test_ids.entity_id={value['column_mapping']['entity_id']}"
        paths = {name: path for path, name in map(path_and_name, flags["model"])}
        path = paths.get(target.rpartition(".")[0]) or next(iter(paths.values()), "FILE")
        return shlex.join(["--test-ids", path, "--set", column])
    if (
        key == "test_from"
        or (key == "timezone" and not flags[key])
        or (key == "weight" and flags[key])
    ):
        return shlex.join([flag_name(key), value])
    if key == "where" and not any(each.startswith(target) for each in flags["set"]):
        given = parse_conditions(flags["where"])
        return spell_conditions(each for each in value if each not in given)
    if key == "exported_at":
        dated = {Path(each.rpartition("=")[0]).name for each in flags["exported"]}
        pairs = (f"{name}={time}" for name, time in value.items() if name not in dated)
        return shlex.join(word for pair in pairs for word in ("--exported", pair))
    if key == "labels":
        return shlex.join(word for column in value for word in ("--label", column))
    if key in _SET_KEYS and _is_names(_SET_KEYS[key]) and not any("," in each for each in value):
        value = ",".join(value)
    return shlex.join(["--set", target + as_setting(value)])


def as_setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def instants(texts: Sequence[str], timezone: str | None) -> list[str]:
    return [_instant(text, _zone(timezone)) for text in texts]


def _files(flags: dict[str, Any], zone: str | None) -> dict[str, Any]:
    """Each file under the name that `--set` knows it by."""
    shared = {"timezone": flags["timezone"]} if flags["timezone"] else {}

    def file(path: str, name: str | None = None, **options: Any) -> File:
        return File(path, {"entity_id": flags["id"]} if flags["id"] else {}, options, name)

    def scores(text: str) -> File:
        return File(text, name=text) if flags["table"] else file(*path_and_name(text), **shared)

    request: dict[str, Any] = {"against": [scores(text) for text in flags["against"]]}
    if flags["model"]:
        request["model"] = [scores(text) for text in flags["model"]]
    request |= {part: file(flags[part], **shared) for part in ("labels", "table") if flags[part]}
    if flags["events"]:
        # The first has the columns and options of them all.
        first, *others = flags["events"]
        request["events"] = [file(first, **shared), *map(File, others)]
    if flags["test_ids"]:
        request["test_ids"] = file(flags["test_ids"])

    models = request.get("model", [])
    arms = [*models, *request["against"]]
    named: dict[str, Any] = {
        part: request[part] for part in ("labels", "table", "test_ids") if part in request
    }
    if len(models) == 1 and all(each.name != "model" for each in arms):
        named["model"] = models[0]
    if flags["events"]:
        named["events"] = request["events"][0]
    for arm in arms:
        if named.setdefault(arm.name, arm) is not arm:
            advice = "Give it once" if flags["table"] else "Name one, as in --against old=FILE"
            raise BadInput(
                f"Two {'columns' if flags['table'] else 'files'} are called {arm.name}. {advice}."
            )
    apply_settings(flags["set"], named, zone)
    for key, value in _event_options(flags, zone).items():
        if named["events"].options.setdefault(key, value) != value:
            raise BadInput(f"--set events.{key} would restate another flag. Give one or the other.")
    return request


def _event_options(flags: dict[str, Any], zone: str | None) -> dict[str, Any]:
    for flag in ("where", "all_events", "exported"):
        if flags[flag] and not flags["events"]:
            raise BadInput(f"{flag_name(flag)} is about --events, and there are none.")
    exported: dict[str, str] = {}
    for text in flags["exported"]:
        path, _, time = text.rpartition("=")
        name = Path(path).name
        if [Path(each).name for each in flags["events"]].count(name) != 1 or name in exported:
            raise BadInput("--exported takes FILE=TIME, once for each --events file by its name.")
        exported[name] = _instant(time, zone)
    options = {
        "where": parse_conditions(flags["where"]),
        "all_events": flags["all_events"],
        "exported_at": exported,
    }
    return {key: value for key, value in options.items() if value}


def path_and_name(text: str) -> tuple[str, str]:
    name, _, path = ("", "", text) if locate(text)[0].exists() else text.rpartition("=")
    return path, name or stem_of(Path(path).name)


def apply_settings(settings: Sequence[str], files: dict[str, Any], zone: str | None) -> None:
    given: dict[tuple[int, str], str] = {}
    for setting in settings:
        target, equals, text = setting.partition("=")
        name, _, key = target.rpartition(".")
        if not equals or name not in files:
            raise BadInput(f"--set takes FILE.KEY=VALUE, where FILE is one of: {', '.join(files)}.")
        if key not in _SET_KEYS:
            raise BadInput(f"--set {target}: KEY is one of {', '.join(sorted(_SET_KEYS))}.")
        file = files[name]  # The model's has two names.
        if given.setdefault((id(file), key), text) != text:
            raise BadInput(f"--set gives {target} twice. Keep one.")
        try:
            value = _setting(_SET_KEYS[key], text, zone)
        except ValueError:
            raise BadInput(f"--set {target} takes JSON.") from None
        (file.columns if key in COLUMN_ROLES else file.options)[key] = value


def _setting(declared: Declared, text: str, zone: str | None) -> object:
    if _is_names(declared) and not text.startswith("["):
        return [each for each in text.split(",") if each]
    if declared.origin in (list, dict, int, float, bool):
        return json.loads(text)
    is_time = any(each.field.format == "date-time" for each in [declared, *declared.parts])
    return _instant(text, zone) if is_time and text != LAST_TARGET else text


def _is_names(declared: Declared) -> bool:
    return bool(declared.type == list[str])


def _terms(flags: dict[str, Any]) -> dict[str, Any]:
    terms: dict[str, Any] = {
        "metrics": list(flags["metric"]),
        "margins": _margins("--margin", flags["margin"]),
        "rules": [
            {"id": f"no-worse-{metric}", "kind": "non_inferiority", "metric": metric, "margin": x}
            for metric, x in _margins("--no-worse-than", flags["no_worse_than"]).items()
        ],
        "slices": list(flags["slice"]),
        "reference_groups": _reference_groups(flags["reference_group"]),
    }
    terms = {field: given for field, given in terms.items() if given}
    if value := flags["value_per_positive"]:
        flags = flags | {"value_per_positive": number_or_column(value)}
    for flag, path in _TERM_PATHS.items():
        if isinstance(flags[flag], float) and not math.isfinite(flags[flag]):
            raise BadInput(f"{flag_name(flag)} takes a finite number.")
        if flags[flag] is not None:
            part = path.rpartition(".")[0]
            (terms.setdefault(part, {}) if part else terms)[flag] = flags[flag]
    if len(terms.get("value_model", ())) == 1:
        raise BadInput("Give both --value-per-positive and --cost-per-contact.")
    return terms


def _protocol(flags: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    for flag in ("metric", "margin", "no_worse_than", "slice", "reference_group", *_TERM_PATHS):
        if flags[flag] not in (None, ()):
            raise BadInput(
                f"{flag_name(flag)} would restate the --protocol. Give one or the other."
            )
    try:
        declared = load_document(Path(flags["protocol"]).read_bytes())
    except BadDocument as fault:
        raise BadInput(f"The protocol {fault}") from None
    known = {*fields_of(BakeoffTerms), "labels", "comparators"}
    if not isinstance(declared, dict) or not set(declared) <= known:
        raise BadInput(f"A protocol file has only these fields: {', '.join(sorted(known))}.")

    slots = declared.get("comparator_slots")
    against = [each.name for each in request["against"]]
    for field, given in (
        ("labels", flags["label"]),
        ("comparators", [n for n in against if not (isinstance(slots, list) and n in slots)]),
    ):
        names = declared.get(field, given)
        if not isinstance(names, list | tuple):
            raise BadInput(f"The protocol's {field} must be a list of names.")
        if (given or field == "comparators") and sorted(map(str, names)) != sorted(given):
            raise BadInput(
                f"The protocol declares the {field} {_names(names)}, but was given {_names(given)}."
            )
    fields = {key: value for key, value in declared.items() if key in fields_of(BakeoffTerms)}
    return fields | (
        {"label": declared["labels"]} if "labels" in declared and _has_outcomes(flags) else {}
    )


def _has_outcomes(flags: dict[str, Any]) -> bool:
    return bool(flags["labels"] or flags["table"])


def _window(flags: dict[str, Any], zone: str | None) -> dict[str, Any]:
    days = {"none": flags["churn_days"], "any": flags["return_days"]}
    windows = [{"aggregate": kind, "horizon_days": each} for kind, each in days.items() if each]
    if _has_outcomes(flags) and not (windows or flags["at"] or flags["active_days"]):
        return {}
    is_whole = len(windows) == 1 and flags["at"] and flags["events"]
    if _has_outcomes(flags) or flags["label"] or not is_whole:
        raise BadInput(
            "Give the outcomes in one way: --labels FILE, --table FILE, or --events FILE with "
            "--churn-days (or --return-days) and --at."
        )
    window = windows[0] | {"anchors": {"at": [_instant(each, zone) for each in flags["at"]]}}
    if active := flags["active_days"]:
        if not (active == "all" or (active.isdecimal() and len(active) < 10 and int(active))):
            raise BadInput("--active-days takes a number of days, or all.")
        window["active_days"] = active if active == "all" else int(active)
    return {"window": window}


def _margins(flag: str, texts: Sequence[str]) -> dict[str, float]:
    margins = {}
    for text in texts:
        metric, _, number = text.partition("=")
        if metric in margins:
            raise BadInput(f"{flag} gives {metric} twice.")
        try:
            margins[metric] = float(number)
        except ValueError:
            margins[metric] = math.nan
        if not math.isfinite(margins[metric]):
            raise BadInput(f"{flag} takes METRIC=NUMBER, such as auc=0.01.")
    return margins


def _reference_groups(texts: Sequence[str]) -> dict[str, str]:
    groups = {column: value for column, _, value in (each.partition("=") for each in texts)}
    if len(groups) < len(texts) or not all([*groups, *groups.values()]):
        raise BadInput("--reference-group takes COLUMN=VALUE, once for each --slice column.")
    return groups


def _instant(text: str, zone: str | None) -> str:
    try:
        return rfc3339(parse_time(text, zone))
    except ValueError as error:
        raise BadInput(f"Cannot read the time {text!r}. {error}") from None


def _zone(name: str | None) -> str | None:
    if name:
        try:
            check_timezone(name)
        except ValueError as error:
            raise BadInput(f"--timezone: {error}") from None
    return name


def _names(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names)) or "none"
