"""What a server starts beside itself: `worker`, or `web DESCRIPTOR HOST`."""

import gc
import os
import socket
import sys
import threading
import time

from tessera_site.lifetime import Stop
from tessera_site.startup import set_up_django

LAST_WORDS_SECONDS = 3


def _stop_with_parent(stop: Stop) -> None:
    """Standard input is a pipe from the server, which closes however the server ends."""
    os.read(sys.stdin.fileno(), 1)
    stop.request(within=0)
    time.sleep(LAST_WORDS_SECONDS)
    os._exit(0)


def main(role: str, *arguments: str) -> None:
    gc.set_threshold(100_000)
    set_up_django()
    stop = Stop(is_child=True)
    threading.Thread(target=_stop_with_parent, args=(stop,), daemon=True).start()
    if role == "web":
        from tessera_site.server import answer_requests, answer_to

        descriptor, host = arguments
        answer_to(host)
        answer_requests(socket.socket(fileno=int(descriptor)), stop)
    else:
        from foundation.jobs.relay import start_afresh
        from tessera_site.worker import run_worker

        start_afresh()
        run_worker(stop)


if __name__ == "__main__":
    main(*sys.argv[1:])
