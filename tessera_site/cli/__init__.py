"""The `tessera` command. Django and the heavy libraries load only once a command needs them."""

import click

from tessera_site.cli import backtesting, backups, comparing
from tessera_site.cli.accounts import audit, keys, projects, users
from tessera_site.cli.grading import bakeoff, verify
from tessera_site.cli.running import demo, serve, worker


@click.group(
    commands=[
        *(bakeoff, verify, demo, serve, worker, keys, users, projects, audit),
        *comparing.COMMANDS,
        *backtesting.COMMANDS,
        *backups.COMMANDS,
    ]
)
@click.version_option(package_name="tessera-proof")
def main() -> None:
    """Is this model really better than the scores we use today?

    State lives in TESSERA_DATA_DIR (default ./tessera-data).
    """
