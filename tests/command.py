"""The `tessera` command in this process, on the test's database."""

import itertools
import json
import shlex
from dataclasses import dataclass

from click.testing import CliRunner

from tessera.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def remedies(self):
        """For each need, the flags of each choice, as a user would paste them."""
        needs, lines = [], self.err.splitlines()
        for line, flags in itertools.pairwise(lines):
            if line.startswith("Remedy:"):
                needs.append([])
            if line.startswith(("Remedy:", "    or:")):
                needs[-1].append(flags.strip())
        return needs


def tessera(line):
    """What a line's comment says to leave out is left out."""
    line, _, left_out = line.partition("# and leave out ")
    arguments = shlex.split(line)
    for setting in shlex.split(left_out)[1::2]:
        place = arguments.index(setting)
        del arguments[place - 1 : place + 1]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)
