"""Fills an embedded server's disk, and checks that it says so, loses nothing and recovers.

The disk is a small one in memory, mounted where only this run can see it. That needs Linux.
"""

import errno
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.client import EVERYONE, refusal
from tests.installation import Installation
from tests.shop import Shop, csv

DISK_MIB = 96
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
DISK_FULL = (503, "unavailable", "disk_full")


def fill(filler: Path, *, leaving: int) -> None:
    with filler.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(max(0, file.tell() - leaving))


def stored_files(installation: Installation) -> set[Path]:
    return {path for path in (installation.folder / "files").rglob("*") if path.is_file()}


def run_on(disk: Path) -> None:
    installation, filler = Installation(disk / "data"), disk / "filler"
    shop = Shop(300_000)
    outcomes = csv(shop.outcomes(hint=shop.hint))
    with installation.api() as (server, api):
        label = api.label_of(outcomes, features=["hint"])
        expected = api.build([label])
        size = sum(path.stat().st_size for path in disk.glob("data/files/*/dataset/*/*"))
        before = stored_files(installation)

        # The disk runs out at another step each time: in a spool, or in storing a file.
        for share in (0.1, 0.4, 0.7, 1.0):
            fill(filler, leaving=int(share * size))
            dataset = api.build([label])
            assert (dataset["status"], dataset.get("reason")) == ("failed", "disk_full"), dataset
            assert stored_files(installation) == before
        print("A build fails with `disk_full`, and leaves no file behind.")

        url = api.create("uploads", {"file_name": "a", "format": "csv", "for_source": True})
        for share in (0.5, 1.5):  # in the server's spool, and in the store
            fill(filler, leaving=int(share * len(outcomes)))
            assert refusal(api.http.put(url["upload_url"], content=outcomes)) == DISK_FULL
            assert stored_files(installation) == before
        print("An upload is answered 503 `disk_full`, and leaves no file behind.")

        fill(filler, leaving=0)
        build = {"entity_type": "customer", "labels": [label], "split": EVERYONE}
        accepted = []
        # SQLite's log has room of its own, until these use it up.
        while (answer := api.post("datasets", build)).is_success:
            accepted.append(answer.json()["dataset_id"])
        assert refusal(answer) == DISK_FULL
        assert api.get(f"datasets/{expected['dataset_id']}") == expected
        print("With no byte left for the database, writes get 503 `disk_full` and reads go on.")

        filler.unlink()
        for dataset_id in accepted:
            dataset = api.wait(f"datasets/{dataset_id}")
            assert dataset.get("reason", "disk_full") == "disk_full", dataset
        assert api.build([label])["fingerprint"] == expected["fingerprint"]
        assert server.poll() is None
        print("With room again, every accepted job ends, and the build has its old fingerprint.")


def can_mount() -> bool:
    try:
        return subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def main() -> int:
    if len(sys.argv) > 1:
        if shutil.disk_usage(sys.argv[1]).total != DISK_MIB << 20:
            sys.exit("Run this with no arguments. It makes the disk that it fills.")
        run_on(Path(sys.argv[1]))
        return 0
    if not can_mount():
        sys.exit("This needs `unshare`, and a system that allows private mounts.")
    script = f'mount -t tmpfs -o size={DISK_MIB}m tmpfs "$1" && exec "$0" -m {__spec__.name} "$1"'
    with TemporaryDirectory() as disk:
        return subprocess.call([*PRIVATE_MOUNTS, "sh", "-c", script, sys.executable, disk])


if __name__ == "__main__":
    sys.exit(main())
