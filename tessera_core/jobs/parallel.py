from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.conf import settings

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds its own share of the data in memory.
MOST_THREADS = 4


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    after_each: Callable[[list[Result]], None],
) -> list[Result]:
    """Results in order. `work` must leave the database alone; `after_each` runs on this thread."""
    results: list[Result] = []
    pool = ThreadPoolExecutor(min(MOST_THREADS, settings.TESSERA_RESERVED_CPUS))
    context = copy_context()  # So that what the threads log names the job.
    try:
        for result in pool.map(lambda item: context.copy().run(work, item), items):
            results.append(result)
            after_each(results)
    finally:
        pool.shutdown(cancel_futures=True)
    return results
