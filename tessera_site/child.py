"""What a server starts beside itself: `worker`, or `web DESCRIPTOR HOST`."""

import gc
import os
import socket
import sys
import threading
import time
from pathlib import Path

from django.conf import settings

from tessera_site.shutdown import Stop
from tessera_site.startup import set_up_django

LAST_WORDS_SECONDS = 3


def _take_the_pipe() -> int:
    """Off standard input: on Windows, some libraries hang as they load while that is being read."""
    pipe = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


def _stop_with_parent(pipe: int, stop: Stop) -> None:
    """The server writes to the pipe as it begins to stop. However it ends, the pipe closes."""
    while os.read(pipe, 1):
        stop.request(within=settings.TESSERA_SHUTDOWN_SECONDS)
    stop.request(within=0)
    time.sleep(LAST_WORDS_SECONDS)
    os._exit(0)


def main(role: str, *arguments: str) -> None:
    gc.set_threshold(100_000)
    set_up_django()
    stop = Stop(is_child=True)
    threading.Thread(target=_stop_with_parent, args=(_take_the_pipe(), stop), daemon=True).start()
    if role == "web":
        from tessera_site.server import answer_requests, answer_to

        descriptor, host = arguments
        answer_to(host)
        answer_requests(socket.socket(fileno=int(descriptor)), stop)
    else:
        from tessera_core.jobs.relay import start_afresh
        from tessera_site.worker import run_worker

        start_afresh()
        run_worker(stop)


if __name__ == "__main__":
    main(*sys.argv[1:])
