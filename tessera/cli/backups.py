"""Commands that back an installation up, restore it, and apply later deletions to it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from tessera.cli.local import BadInput, exit_codes, local
from tessera.data_folder import OPERATOR
from tessera_core.errors import Unavailable

EXIT_INCOMPLETE = 1

_NAME_THE_LEDGER = """\
Anyone deleted since this backup is still in it, and so is any key revoked or member removed. Say
where the deletion ledger is:

  --deletions PLACE      the data folder or s3:// address that was in use last, a copy of its
                         ledger, or a later backup
  --without-deletions    the ledger is lost, and you will repeat all that yourself"""
_NO_CHANGES_OF_ACCESS = """\
No ledger says how keys, passwords and members have changed since. Revoke again what you had."""


@click.command()
@click.argument("destination", type=click.Path(path_type=Path))
@local
def backup(destination: Path) -> None:
    """Copy the database, the files and the generated keys to the new folder DESTINATION.

    The server may keep running.
    """
    from tessera_site.backups.taking import take_backup

    with _explained(), _tidying_up_on_sigterm():
        manifest = take_backup(destination, by=OPERATOR)
    click.echo(f"Backed up the database and {len(manifest.stored_keys):,} files to {destination}.")
    if not any(name.startswith("pseudonym") for name in manifest.checksums):
        click.echo("It does not hold TESSERA_PSEUDONYM_KEY, which a restore needs.")
    for key in manifest.missing:
        click.echo(f"Already lost, so not in the backup: {key}", err=True)
    if manifest.missing:
        raise SystemExit(EXIT_INCOMPLETE)


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option(
    "--deletions",
    metavar="PLACE",
    help="Where the newest deletion ledger is: a data folder, an s3:// address or a later backup.",
)
@click.option("--without-deletions", is_flag=True, help="Bring back what was deleted or revoked.")
@exit_codes
def restore(source: Path, deletions: str | None, without_deletions: bool) -> None:
    """Fill an empty installation from the backup SOURCE, less what was deleted or revoked since."""
    from tessera_site.backups.manifest import read_manifest, require_intact, restore_keys
    from tessera_site.startup import set_up_django

    manifest = read_manifest(source)
    if bool(deletions) == without_deletions:
        raise BadInput(_NAME_THE_LEDGER)
    with _explained(), _tidying_up_on_sigterm():
        require_intact(source, manifest)
        restore_keys(source)
        set_up_django()
        from tessera_site.backups import restoring

        restoring.restore(source, manifest, ledger_at=deletions, by=OPERATOR)
    click.echo(f"Restored the backup of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC.")
    if without_deletions:
        click.echo("Anyone deleted since is back. Delete them again before you serve.", err=True)
    if without_deletions or not restoring.has_every_change_of_access(manifest):
        click.echo(_NO_CHANGES_OF_ACCESS, err=True)
    _apply_the_ledger()


@click.command("reapply-deletions")
@local
def reapply_deletions() -> None:
    """Apply each deletion and revocation in the ledger that the database lacks, or that failed."""
    from tessera_site.backups.access import end_sessions

    end_sessions()
    _apply_the_ledger()


def _apply_the_ledger() -> None:
    from tessera_site.backups.access import reapply_changes
    from tessera_site.backups.restoring import apply_deletions

    for done in reapply_changes():
        click.echo(f"{done}.")
    click.echo("Everyone is signed out.")
    applied = apply_deletions()
    for deletion in applied:
        environment, parts = deletion.environment, list(deletion.parts.all())
        click.echo(
            f"{environment.project.name} {environment.name}: deleted {deletion.entity_count:,} "
            f"of the type {deletion.entity_type} again. Rows removed: "
            f"{sum(part.rows_removed for part in parts):,} ({deletion.id}, {deletion.status})."
        )
        for part in parts:
            if part.review_reason:
                click.echo(f"  Review {part.subject_id}: {part.review_reason}")
        if deletion.failure:
            click.echo(f"  {deletion.failure['message']}", err=True)
    if not applied:
        click.echo("The ledger has no deletion to apply again.")
    if any(deletion.failure for deletion in applied):
        click.echo("Mend the cause, then run `tessera reapply-deletions`.", err=True)
        raise SystemExit(EXIT_INCOMPLETE)


@contextmanager
def _explained() -> Iterator[None]:
    """A full disk, a refusing bucket or a bad setting is the operator's to mend, and no bug."""
    from botocore.exceptions import BotoCoreError, ClientError
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from tessera_core.jobs.outages import outage_behind
    from tessera_site.startup import database_is_out

    try:
        yield
    except (OSError, BotoCoreError, ClientError, ImproperlyConfigured, DatabaseError) as error:
        outage = outage_behind(error)
        if outage and (not isinstance(error, DatabaseError) or database_is_out(error)):
            raise Unavailable(outage.reason, str(error)) from None
        raise BadInput(str(error)) from None


@contextmanager
def _tidying_up_on_sigterm() -> Iterator[None]:
    """As on Ctrl-C. Otherwise a timeout leaves copies of people's rows that nobody knows of."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
