"""Sends a request's files, the large ones side by side, and says how far they have come."""

import io
import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, Any, Self, cast

from tessera_site.client.files import Content, Table, locate, opened

# Told what is being done, if that has a name, and how much of it is done.
Progress = Callable[[str | None, float], None]
Send = Callable[[Content, bool], str]

LARGE_BYTES = 8 << 20
_MOST_AT_ONCE = 3
_SECONDS_TO_STOP = 5


class Uploader(AbstractContextManager[Any]):
    """Leaving it waits for the files, or after an error stops them."""

    def __init__(self, send: Send, show: Progress | None, leave_thread: Callable[[], None]) -> None:
        self._send, self._show, self._leave_thread = send, show, leave_thread
        self._started: list[Future[str]] = []
        self._turns = threading.Semaphore(_MOST_AT_ONCE)
        self._sent: list[int] = []
        self._total = 0
        self._is_stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            for each in () if kind else wait(self._started, return_when=FIRST_EXCEPTION).done:
                each.result()
        finally:
            self._is_stopped = True
            wait(self._started, _SECONDS_TO_STOP)

    def start(self, table: Table, *, for_source: bool = False) -> Future[str]:
        """The upload's id. A small file, a frame or a pipe is sent before this returns."""
        size, place = _size_of(table), len(self._sent)
        self._sent.append(0)
        self._total += size

        def note(position: int) -> None:
            if self._is_stopped:
                raise CancelledError
            self._sent[place] = min(position, size)
            if self._show:
                self._show("Uploading", sum(self._sent) / max(self._total, 1))

        def send() -> str:
            with opened(table) as content:
                watched = cast(IO[bytes], _Watched(content.stream, note))
                return self._send(replace(content, stream=watched), for_source)

        def send_aside() -> None:
            try:
                with self._turns:
                    note(0)
                    upload.set_result(send())
            except BaseException as error:
                upload.set_exception(error)
            finally:
                self._leave_thread()

        upload: Future[str] = Future()
        if size < LARGE_BYTES:
            upload.set_result(send())
        else:
            # A daemon, so that Ctrl-C need not wait for a server that does not answer.
            threading.Thread(target=send_aside, daemon=True).start()
            self._started.append(upload)
        return upload


def _size_of(table: Table) -> int:
    if not isinstance(table, str | os.PathLike):
        return 0
    path, _ = locate(table)
    return path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (it never raises)


class _Watched(io.RawIOBase):
    def __init__(self, file: IO[bytes], note: Callable[[int], None]) -> None:
        self._file, self._note = file, note

    def read(self, size: int = -1) -> bytes:
        block = self._file.read(size)
        self._note(self._file.tell())
        return block

    def seek(self, *place: Any) -> int:
        return self._file.seek(*place)

    def seekable(self) -> bool:
        return True
