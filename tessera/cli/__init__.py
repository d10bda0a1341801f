"""The `tessera` command. Django and the heavy libraries load only once a command needs them."""

import click

from tessera.cli.accounts import audit, keys, projects, users
from tessera.cli.backtesting import backtest
from tessera.cli.backups import backup, reapply_deletions, restore
from tessera.cli.comparing import compare, plan
from tessera.cli.deleting import delete
from tessera.cli.grading import bakeoff, verify
from tessera.cli.running import demo, serve, worker
from tessera.cli.strict_group import StrictGroup
from tessera.cli.tidying import archive, purge, unarchive


@click.group(
    cls=StrictGroup,
    commands=[
        *(bakeoff, backtest, verify, compare, plan),
        *(demo, serve, worker, keys, users, projects, audit),
        *(delete, backup, restore, reapply_deletions),
        *(archive, unarchive, purge),
    ],
)
@click.version_option(package_name="tessera-proof")
def main() -> None:
    """Is this model really better than the scores we use today?

    State lives in TESSERA_DATA_DIR (default ./tessera-data).
    """
