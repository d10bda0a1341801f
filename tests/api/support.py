"""Calls that fail, and calls that race."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from tessera_site.client import JobFailed


def failure(action, **request):
    with pytest.raises(JobFailed) as caught:
        action(**request)
    return caught.value


def at_once(*calls):
    start = threading.Barrier(len(calls))

    def call(function):
        start.wait()
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call, calls))
