"""When a long-running process must stop, and how long it may take over it."""

import signal
import time
from types import FrameType

from django.conf import settings


class Stop:
    """SIGTERM allows time to finish. Ctrl-C, or a second SIGTERM, allows a moment."""

    MOMENT_SECONDS = 0.5

    def __init__(self, *, is_child: bool = False) -> None:
        self._deadline: float | None = None
        self._is_child = is_child
        for name in ("SIGTERM", "SIGINT", "SIGBREAK"):  # The last is Ctrl-Break, on Windows.
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._on_signal)

    @property
    def is_requested(self) -> bool:
        return self._deadline is not None

    @property
    def seconds_left(self) -> float:
        return float("inf") if self._deadline is None else self._deadline - time.monotonic()

    @property
    def is_due(self) -> bool:
        return self.seconds_left <= 0

    def request(self, *, within: float) -> None:
        self._deadline = time.monotonic() + min(within, self.seconds_left)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # A service manager may signal every process, so a child can hear of one stop twice.
        is_urgent = number == signal.SIGINT or (self.is_requested and not self._is_child)
        self.request(within=self.MOMENT_SECONDS if is_urgent else settings.TESSERA_SHUTDOWN_SECONDS)
