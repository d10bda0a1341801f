"""`tessera delete`."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from tessera.cli.connecting import connected, environment_option, json_option, project_option
from tessera.cli.local import EXIT_INTERNAL_ERROR, EXIT_OUTAGE, exit_code_of_failure, exit_codes
from tessera_core.wording import plural

EXIT_NEEDS_REVIEW = 3


@click.command()
@click.argument("entity_type", metavar="TYPE")
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option(
    "--ids-from",
    metavar="FILE",
    help="A file with an id on each line or row, or - for standard input.",
)
@click.option("--validate-only", is_flag=True, help="Change nothing, and say what would be cut.")
@click.option("--include-untyped", is_flag=True, help="Also cut data that has no entity type.")
@project_option
@environment_option
@json_option
@exit_codes
def delete(
    entity_type: str,
    ids: tuple[str, ...],
    ids_from: str | None,
    project: str | None,
    environment: str | None,
    as_json: bool,
    **options: bool,
) -> None:
    """Remove entities from every stored file, and from later ones. It cannot be undone.

    Exits with 0 when it has completed, and with 3 if some file also needs review.
    """
    from tessera_site.client import JobFailed

    if bool(ids) == bool(ids_from):
        raise click.UsageError("Give the ids after their type, or else --ids-from FILE.")
    given = _ids_in(ids_from) if ids_from else list(ids)
    with connected("Deleting", place=(project, environment)) as client:
        try:
            record = client.delete(entity_type, given, **options)
        except JobFailed as failure:
            record = failure.record
    click.echo(json.dumps(record, indent=2) if as_json else "\n".join(_in_words(record)))
    if record["status"] == "failed":
        click.echo(f"Error: {record['message']}", err=True)
        is_outage = exit_code_of_failure(record["reason"]) == EXIT_OUTAGE
        sys.exit(EXIT_OUTAGE if is_outage else EXIT_INTERNAL_ERROR)
    sys.exit(EXIT_NEEDS_REVIEW if record["needs_review"] else 0)


def _ids_in(path: str) -> list[str]:
    from tessera_site.client.files import unpacked

    if path == "-":
        return _lines(sys.stdin.buffer.read())
    with unpacked(path) as content:
        data = content.stream.read()
        if not content.is_sheet:
            return _lines(data)
    rows = list(csv.reader(io.StringIO(data.decode())))
    if any(len(row) > 1 for row in rows):
        raise click.UsageError("The sheet has several columns. Give one that has only the ids.")
    ids = [cell.strip() for row in rows for cell in row if cell.strip()]
    if any(re.fullmatch(r"[0-9.]+E\+[0-9]+", each) for each in ids):
        raise click.UsageError("The sheet has rounded long ids. Enter them again, as text.")
    return ids


def _lines(data: bytes) -> list[str]:
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError:
        raise click.UsageError("Save the file of ids as UTF-8.") from None
    return [line.strip() for line in lines if line.strip()]


def _in_words(record: dict[str, Any]) -> Iterator[str]:
    from tessera_core.entities.wording import WHY, places

    is_preview = record["validate_only"]
    state = "changed nothing" if is_preview else record["status"]
    review = ", and needs review" if record["needs_review"] else ""
    yield f"{record['deletion_id']}: {state}{review}."
    if "ids_found" in record:
        yield f"Found {record['ids_found']:,} of {record['entity_count']:,} ids."
    for name, words in (
        ("unmatched_positions", "Matched nothing"),
        ("untyped_positions", "Kept in data with no entity type"),
        ("similar_positions", "Like a stored id, but for case, leading zeros or an apostrophe"),
    ):
        if record.get(name):
            yield f"{words}: {places(record[name])}."
    for part in [*record["files"], *record["records"]]:
        name = part.get("upload_id") or part["id"]
        name += f" ({part['file_name']!r})" if "file_name" in part else ""
        if rows := part["rows_removed"]:
            yield f"  {name}: {plural(rows, 'row')} {'to cut' if is_preview else 'cut'}"
        elif part.get("outcome") == "purged":
            yield f"  {name}: {'to purge' if is_preview else 'purged'}"
        if part["needs_review"]:
            yield f"  {name}: REVIEW. {part.get('message') or WHY[part['reason']]}"
    if "warning" in record:
        yield f"Warning: {record['warning']}"
    if record["untyped_positions"]:
        yield "Remedy: If the rows that were kept are theirs, cut those too.\n  --include-untyped"
