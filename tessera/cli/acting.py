"""After the verdict: `tessera promote`, `champions`, `deliver`, `withdraw` and `monitor`."""

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from tessera.cli.bakeoff_request import (
    apply_settings,
    as_setting,
    flag_name,
    instants,
    path_and_name,
)
from tessera.cli.connecting import connected, environment_option, json_option, project_option
from tessera.cli.grading import require_writable
from tessera.cli.local import BadInput, exit_codes
from tessera_core.errors import Refusal
from tessera_core.remedies import Remedy
from tessera_core.wording import percent, with_interval
from tessera_flows.deliveries.declarations import FindingName
from tessera_flows.monitors.declarations import Every
from tessera_site.client.files import File

if TYPE_CHECKING:
    from tessera_site.client.base import BaseClient

Json = dict[str, Any]
EXIT_CODES = {"holding": 0, "degraded": 1, "collecting": 3}
_LEFT_OUT = {
    "entities_without_score": "with no score by then",
    "entities_not_active": "not active",
    "entities_excluded": "excluded",
}
_SIDES = [
    ("references", "Model minus {}", ", proven worse"),
    ("challengers", "{} minus model", ", proven better"),
]
_CONTACT = {"controlled": "control group", "contacted": "contacted"}


def _file_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--set", metavar="FILE.KEY=VALUE", multiple=True, help="One file's column or option."
        ),
        click.option("--timezone", metavar="ZONE", help="The zone of every time that names none."),
    ):
        command = option(command)
    return command


_label = click.option("--label", metavar="NAME", help="If the report has several.")
_class = click.option("--class", "of_class", metavar="NAME", help="Of a multiclass label.")


@click.command()
@click.argument("report_id")
@click.option("--reason", help="Why, which a failed verdict needs. It is audited.")
@json_option
@exit_codes
def promote(report_id: str, reason: str | None, as_json: bool) -> None:
    """Make a report's model the champion of its label. That retires the last one."""
    with _client("Promoting") as client:
        model = client.promote(report_id, reason=reason)
        history = {each["promotion_id"]: each for each in client.champions(with_history=True)}
    own = [e for e in history.values() if (e["report_id"], e["status"]) == (report_id, "champion")]
    lines = []
    for each in own:
        previous = history.get(each.get("previous_id"))
        ousted = f", in place of {previous['model_name']}" if previous else ""
        lines.append(f"{each['model_name']} is the champion of {each['label_name']}{ousted}.")
        lines.append(f"To undo that: tessera champions rollback {each['promotion_id']}")
    _print(model | {"promotions": own}, as_json, lines)


@click.group()
def champions() -> None:
    """Each label's champion, and those before it."""


@champions.command("list")
@click.option("--history", is_flag=True, help="Also those that have ended.")
@project_option
@environment_option
@json_option
@exit_codes
def list_them(history: bool, project: str | None, environment: str | None, as_json: bool) -> None:
    """List them, newest first."""
    with connected("Reading", place=(project, environment)) as client:
        found = client.champions(with_history=history)
    _print(found, as_json, list(map(_promotion, found)) or ["No label has a champion."])


@champions.command()
@click.argument("promotion_id")
@json_option
@exit_codes
def rollback(promotion_id: str, as_json: bool) -> None:
    """Undo a promotion. The champion that it replaced, if any, is the champion again."""
    with _client("Rolling back") as client:
        ended = client.roll_back(promotion_id)
        restored = client.champions()[:1] if "previous_id" in ended else []
    _print(ended, as_json, list(map(_promotion, [ended, *restored])))


@champions.command()
@click.argument("promotion_id")
@json_option
@exit_codes
def retire(promotion_id: str, as_json: bool) -> None:
    """Leave a label with no champion."""
    with _client("Retiring") as client:
        ended = client.retire(promotion_id)
    _print(ended, as_json, [_promotion(ended)])


@click.command()
@click.argument("report_id")
@click.option("--scores", metavar="FILE", help="Fresh scores. Default: the graded ones.")
@click.option("--events", metavar="FILE", multiple=True, help="A newer export: who is active.")
@click.option("--as-of", metavar="TIME", help="Rank by the latest scores by then. Default: now.")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    callback=require_writable,
    help="Where to write the list, as CSV or .parquet.",
)
@click.option("--control", metavar="SHARE", type=float, help="Hold back so much of the list.")
@click.option("--exclude", metavar="FILE", help="Ids that must not be contacted.")
@click.option(
    "--accept",
    type=click.Choice(get_args(FindingName)),
    multiple=True,
    help="A finding that need not stop it.",
)
@_label
@_class
@_file_options
@json_option
@exit_codes
def deliver(report_id: str, out: Path, as_json: bool, **flags: Any) -> None:
    """Rank the entities by a champion's scores, once those are seen to be like the graded ones."""
    files = _files(flags, {name: flags[name] for name in ("scores", "exclude")})
    with _client("Ranking") as client:
        record = client.deliver(
            report_id,
            as_of=_as_of(flags) or datetime.now(UTC),
            events=flags["events"],
            control=flags["control"],
            accept=flags["accept"],
            label_id=flags["label"],
            of_class=flags["of_class"],
            scores=files.get("scores"),
            exclude=files.get("exclude"),
        )
        form: Any = "parquet" if out.suffix.lower() == ".parquet" else "csv"
        content = client.delivered(record["delivery_id"], form)
    try:
        out.write_bytes(content)
    except OSError as error:
        again = f"Before you deliver again: tessera withdraw {record['delivery_id']}"
        raise BadInput(f"Cannot write {out}: {error.strerror}. {again}") from None
    _print(record, as_json, list(_delivery(record, out)))


@click.command()
@click.argument("record_id", metavar="ID")
@json_option
@exit_codes
def withdraw(record_id: str, as_json: bool) -> None:
    """Have monitors leave out a delivery that was never sent, or a batch that was a mistake."""
    with _client("Withdrawing") as client:
        _print(client.withdraw(record_id), as_json, [f"{record_id} is withdrawn."])


@click.group()
def monitor() -> None:
    """Keep testing a verdict, as scores and outcomes arrive."""


@monitor.command()
@click.argument("report_id")
@click.option("--name")
@click.option("--every", type=click.Choice(get_args(Every)), help="The length of a period.")
@click.option("--looks", type=int, help="The periods that share 5% of false alarms. [default: 24]")
@click.option("--grace-hours", type=int, help="How late scores can seal a period. [default: 24]")
@_label
@_class
@json_option
@exit_codes
def create(report_id: str, of_class: str | None, as_json: bool, **fields: Any) -> None:
    """Monitor a report's model, under its protocol."""
    with _client("Preparing") as client:
        record = client.create_monitor(report_id, **fields, **{"class": of_class})
    _print_monitor(record, as_json)


@monitor.command()
@click.argument("monitor_id")
@click.option("--model", metavar="FILE", help="The model's newer scores.")
@click.option("--against", metavar="[NAME=]FILE", multiple=True, help="A comparator's.")
@click.option("--challenger", metavar="[NAME=]FILE", multiple=True, help="Another model's.")
@click.option("--labels", metavar="FILE", help="Outcomes. They correct any added before.")
@click.option("--events", metavar="FILE", multiple=True, help="A newer export of the events.")
@click.option("--as-of", metavar="TIME", help="The time of any file that has no column of times.")
@_file_options
@json_option
@exit_codes
def add(monitor_id: str, as_json: bool, **flags: Any) -> None:
    """Add scores or outcomes, and grade the periods that they complete."""
    named = {
        part: [path_and_name(each) for each in flags[part]] for part in ("against", "challenger")
    }
    paths = {"model": flags["model"], "labels": flags["labels"]}
    for path, name in (each for files in named.values() for each in files):
        if paths.get(name):
            raise BadInput(f"Two files are called {name}. Name one, as in --against old=FILE.")
        paths[name] = path
    files = _files(flags, paths)
    own = {part: {name: files.pop(name) for _, name in each} for part, each in named.items()}
    with _client("Adding") as client:
        record = client.add_to_monitor(
            monitor_id, events=flags["events"], as_of=_as_of(flags), **{**own, **files}
        )
    _print_monitor(record, as_json)


@monitor.command()
@click.argument("monitor_id")
@json_option
@exit_codes
def status(monitor_id: str, as_json: bool) -> None:
    """Exits with 0 while it is holding, 1 once it has degraded, and 3 while it is collecting."""
    with _client("Grading") as client:
        record = client.monitor(monitor_id)
    _print_monitor(record, as_json)
    sys.exit(EXIT_CODES[record["state"]])


@monitor.command("list")
@project_option
@environment_option
@json_option
@exit_codes
def list_monitors(project: str | None, environment: str | None, as_json: bool) -> None:
    """List them, newest first, each as it last stood."""
    with connected("Reading", place=(project, environment)) as client:
        found = list(client.records("monitors"))
    lines = [f"{each['monitor_id']}  {each['state']}: {each['name']}" for each in found]
    _print(found, as_json, lines or ["There is no monitor."])


@contextmanager
def _client(doing: str) -> Iterator["BaseClient"]:
    from tessera.cli import printing

    try:
        with connected(doing, _spell) as client:
            yield client
    except Refusal as refusal:
        if not refusal.remedies or refusal.remedies[0].need == "part":
            raise
        printing.print_failure({"message": refusal.message})
        printing.print_remedies(refusal.remedies, _spell)
        sys.exit(BadInput.exit_code)


def _spell(remedy: Remedy) -> str:
    words: list[str] = []
    for key, value in remedy.settings.items():
        if key == "timezone" or not remedy.file:
            values = value if isinstance(value, list) else [value]
            words += (word for each in values for word in (flag_name(key), str(each)))
        elif value is not None:
            words += ["--set", f"{remedy.file}.{key}={as_setting(value)}"]
    return shlex.join(words)


def _files(flags: Json, paths: Mapping[str, str | None]) -> dict[str, Any]:
    """By the names that `--set` knows them by."""
    if "" in paths.values():  # As an unset variable in a script gives.
        raise BadInput("A file was given as an empty value.")
    zone = {"timezone": flags["timezone"]} if flags["timezone"] else {}
    files = {
        name: File(path, {}, {} if name == "exclude" else dict(zone))
        for name, path in paths.items()
        if path
    }
    apply_settings(flags["set"], files, flags["timezone"])
    return files


def _as_of(flags: Json) -> str | None:
    return None if flags["as_of"] is None else instants([flags["as_of"]], flags["timezone"])[0]


def _print(record: object, as_json: bool, lines: Sequence[str]) -> None:
    from tessera.cli import printing

    if as_json:
        printing.print_json(record)
    for line in () if as_json else lines:
        printing.say(line)


def _promotion(record: Json) -> str:
    about = f"{record['model_name']} on {record['label_name']}, from {record['created_at'][:10]}"
    return f"{record['promotion_id']}  {record['status'].replace('_', ' ')}: {about}"


def _delivery(record: Json, out: Path) -> Iterator[str]:
    yield f"Wrote {record['entity_count']:,} entities to {out}, as {record['delivery_id']}."
    held = record.get("control_size")
    control = f", of whom {held:,} are held back as a control group" if held else ""
    yield f"The list has {record['list_size']:,}{control}. Contact those whose `list` is true."
    if not held:
        yield "With no --control, a monitor cannot judge the period in which you contact them."
    if left := [f"{record[key]:,} {why}" for key, why in _LEFT_OUT.items() if record.get(key)]:
        yield f"Left out: {', '.join(left)}."
    yield from (f"Accepted: {each['message']}" for each in record["findings"])
    if why := record.get("no_values_because"):
        yield f"No expected values: {why}"


def _print_monitor(record: Json, as_json: bool) -> None:
    from tessera.cli import printing
    from tessera_core.sections import ReportSection, TextTable

    if as_json:
        printing.print_json(record)
        return
    drift = [
        [batch["batch_id"], batch["name"], each["start"][:10], f"{each['psi']:.3f}"]
        + [percent(each[name]) if name in each else "" for name in ("coverage", "turnover")]
        for batch in record.get("batches", ())
        for each in batch["drift"]
    ]
    tables = [
        TextTable(["Batch", "Of", "Period", "PSI", "Coverage", "New on the list"], drift),
        TextTable(
            ["Period", "Marks", "What", "Difference"],
            [row for each in record["periods"] for row in _period(each)],
        ),
    ]
    ending = ReportSection(
        f"{record['state'].capitalize()}. {record['headline']}",
        [f"Monitor {record['monitor_id']}: {record['name']}, by {record['every']}."],
        notes=[each["message"] for each in record["notices"]],
    )
    printing.print_sections([ReportSection(tables=[e for e in tables if e.rows]), ending])


def _period(period: Json) -> Iterator[list[str]]:
    result = period.get("result", {})
    marks = ["sealed" if period["sealed"] else "not sealed", _CONTACT.get(result.get("contact"))]
    first = [period["origin"][:10], ", ".join(filter(None, marks))]
    if period["status"] != "graded":
        yield [*first, "", period.get("why") or f"Awaits outcomes, due {period['matures_at'][:10]}"]
        first = ["", ""]
    for side, opening, proven in _SIDES:
        for each in (e for e in result.get(side, ()) if "delta" in e["criterion"]):
            criterion = each["criterion"]
            difference = with_interval(criterion["delta"], criterion["delta_ci95"], signed=True)
            part = criterion.get("slice")
            where = " where {column} is {value}".format(**part) if part else ""
            is_proven = each["is_proven"] and result["contact"] != "contacted"
            words = f"{criterion['metric']}{where} {difference}{proven * is_proven}"
            yield [*first, opening.format(each["name"]), words]
            first = ["", ""]
    for each in result.get("effects", ()):
        found = with_interval(each["difference"]["value"], each["difference"]["ci95"], signed=True)
        yield [*first, "Contacted minus held back", found]
