"""Reads a file on standard input, and writes the plain one on standard output.

The last line of standard error is JSON: a refusal, or else whether the file was a workbook.
"""

import json
import sys
from dataclasses import asdict

from tessera_core.tables.unpacking import EXIT_REFUSED, Request
from tessera_core.tables.unpacking.archives import write_plain
from tessera_core.tables.violations import UnusableFile

_EXIT_OUT_OF_MEMORY = 66
_MOST_CPU_SECONDS = 600
_LEAST_MEMORY_BYTES = 1 << 30


def _limit(name: str, most: int) -> None:
    if sys.platform != "win32":
        import resource

        kind = getattr(resource, name)
        _, hard = resource.getrlimit(kind)
        soft = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(kind, (soft, hard))


def _allow_memory(extra_bytes: int) -> None:
    if sys.platform == "linux":  # No other system enforces it.
        _limit("RLIMIT_DATA", _LEAST_MEMORY_BYTES + extra_bytes)


def main() -> None:
    _limit("RLIMIT_CORE", 0)  # A dump would keep the file.
    _limit("RLIMIT_CPU", _MOST_CPU_SECONDS)
    _allow_memory(0)
    request = Request(**json.loads(sys.argv[1]))
    try:
        is_sheet = write_plain(sys.stdin.buffer, sys.stdout.buffer, request, _allow_memory)
    except MemoryError:
        sys.exit(_EXIT_OUT_OF_MEMORY)
    except UnusableFile as fault:
        refusal = [fault.reason, fault.message, list(map(asdict, fault.remedies))]
        print(f"\n{json.dumps(refusal)}", file=sys.stderr)
        sys.exit(EXIT_REFUSED)
    print(f"\n{json.dumps(is_sheet)}", file=sys.stderr)


if __name__ == "__main__":
    main()
