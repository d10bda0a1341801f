"""On the path of a process, this makes the calls that Windows lacks or refuses fail here too.

Only Tessera's own modules are told that the platform is Windows: libraries have to work for real.
"""

import errno
import fcntl
import os
import select
import signal
import stat
import subprocess
import sys
import warnings
from pathlib import Path

OURS = (
    *("comparators", "evaluations", "metrics_core", "protocols"),
    *("tessera", "tessera_core", "tessera_flows", "tessera_site"),
)


def asked_by_us():
    caller = sys._getframe(2).f_globals
    return getattr(caller.get("__spec__"), "name", "").startswith(OURS)


class System(type(sys)):
    @property
    def platform(self):
        return "win32" if asked_by_us() else vars(self)["platform"]


def fsync(descriptor, real=os.fsync):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    real(descriptor)


def open_no_folder(path, flags, *arguments, real=os.open, **options):
    if asked_by_us() and stat.S_ISDIR(Path(path).stat().st_mode):
        raise PermissionError(errno.EACCES, "Permission denied")
    return real(path, flags, *arguments, **options)


def unless_open(real):
    def change(path, *arguments, **options):
        held = {os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()}
        if os.path.realpath(path) in held and Path(path).name.startswith("file_"):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return real(path, *arguments, **options)

    return change


class Popen(subprocess.Popen):
    def __init__(self, *arguments, creationflags=0, **options):
        assert not options.get("pass_fds"), "pass_fds not supported on Windows."
        super().__init__(*arguments, **options | {"start_new_session": bool(creationflags)})

    def terminate(self):
        self.kill()


sys.__class__ = System
os.fsync, os.open = fsync, open_no_folder
os.unlink, os.replace = unless_open(os.unlink), unless_open(os.replace)
subprocess.Popen, subprocess.CREATE_NEW_PROCESS_GROUP = Popen, 0x200
signal.SIGBREAK = signal.SIGUSR1
del select.poll, os.sched_getaffinity, os.link
warnings.filterwarnings("error", category=EncodingWarning, module=f"({'|'.join(OURS)})")
