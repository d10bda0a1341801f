"""The `tessera` command. Django and the heavy libraries load only once a command needs them."""

from collections import Counter

import click

from tessera.cli.accounts import audit, keys, projects, users
from tessera.cli.acting import champions, deliver, monitor, promote, withdraw
from tessera.cli.backups import backup, reapply_deletions, restore
from tessera.cli.comparing import compare, plan
from tessera.cli.deleting import delete
from tessera.cli.grading import backtest, bakeoff, verify
from tessera.cli.running import demo, serve, worker
from tessera.cli.tidying import archive, purge, unarchive
from tessera.cli.webhooks import webhooks


class StrictGroup(click.Group):
    """Every command under it, at any depth, refuses an option of one value that is given twice.

    Click keeps only the last value, which would drop the others unseen.
    """

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing:  # as it is while a shell completes a word
            _refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)


def _refuse_repeats(group: click.Group, parent: click.Context, args: list[str]) -> None:
    command = group.get_command(parent, args[0]) if args else None
    if command is None:
        return
    # Resilient, so that any other fault is left for the real parsing to report.
    context = click.Context(command, parent, info_name=args[0], resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(args[1:])
    for option, times in Counter(given).items():
        is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if is_single and times > 1:
            message = f"{option.opts[0]} takes one value, and was given {times} times. Keep one."
            raise click.UsageError(message, context)
    if isinstance(command, click.Group):
        _refuse_repeats(command, context, rest)


@click.group(
    cls=StrictGroup,
    commands=[
        *(bakeoff, backtest, verify, compare, plan),
        *(promote, champions, deliver, withdraw, monitor),
        *(demo, serve, worker, keys, users, projects, audit),
        *(delete, backup, restore, reapply_deletions),
        *(archive, unarchive, purge, webhooks),
    ],
)
@click.version_option(package_name="tessera-proof")
def main() -> None:
    """Is this model really better than the scores we use today?

    State lives in TESSERA_DATA_DIR (default ./tessera-data).
    """
