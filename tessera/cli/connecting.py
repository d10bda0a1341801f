"""The client that a command works through: the server's at TESSERA_URL, or else the local one."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from metrics_core.compiling import compile_ahead
from tessera.cli.local import exit_code_of_failure, start_locally
from tessera_core.remedies import Remedy

if TYPE_CHECKING:
    from tessera_site.client.base import BaseClient

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
project_option = click.option(
    "--project", metavar="NAME", help="Of the data folder, if it has several."
)
environment_option = click.option(
    "--environment", type=click.Choice(["live", "test"]), help="Likewise. [default: live]"
)


def has_server() -> bool:
    return bool(os.environ.get("TESSERA_URL"))


@contextmanager
def connected(
    doing: str,
    spell: Callable[[Remedy], str] | None = None,
    *,
    place: tuple[str | None, str | None] | None = None,
    grades: bool = False,
) -> Iterator["BaseClient"]:
    """A failed job ends the command, with its remedies as the flags that `spell` gives.

    `place` is the data folder's project and environment, where no record's id will tell them.
    """
    if has_server() and any(place or ()):
        raise click.UsageError("On a server, the API key says which project and environment.")
    if grades and not has_server():
        compile_ahead()
    from tessera.cli import printing
    from tessera_site.client import Client, JobFailed

    try:
        with ExitStack() as stack:
            show_progress = stack.enter_context(printing.progress_bar(doing))
            client: BaseClient
            if has_server():
                client = stack.enter_context(Client())
            else:
                start_locally()
                from tessera.local_client import LocalClient

                client = here = stack.enter_context(LocalClient())
                if place:
                    here.enter(*place)
            client.on_progress = show_progress
            yield client
    except JobFailed as failure:
        printing.print_failure(failure.record)
        if spell:
            printing.print_remedies(failure.remedies, spell)
        sys.exit(exit_code_of_failure(failure.reason))
