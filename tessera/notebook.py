"""From Python: on the server at TESSERA_URL, or else in the local data folder."""

import os
from functools import cache
from typing import Any, Unpack

from tessera.data_folder import open_data_folder
from tessera_site.client import Client
from tessera_site.client.base import BakeoffArguments, BaseClient
from tessera_site.client.files import Given
from tessera_site.client.outcome import Outcome

_open_once = cache(open_data_folder)


def bakeoff(table: Given | None = None, /, **request: Unpack[BakeoffArguments]) -> Outcome:
    """Is the model really better than today's scores?

    `table` is a frame or a path. `label` names its outcome, `model` one column of scores or
    several, and `against` today's. `id` names the column that says whom a row is about, and
    `weight` one of sampling weights. Higher scores mean more likely positive. The other
    arguments are those of `Client.bakeoff`.

    >>> outcome = tessera.bakeoff(frame, label="churned", model=["lgbm", "logit"], against="today")
    >>> outcome.overall, outcome.winner
    ('pass', 'lgbm')
    """
    given: Any = {} if table is None else {"table": table}
    with connect() as client:
        return client.bakeoff(**given, **request)


def connect() -> BaseClient:
    """A client, to be used in a `with` block. The data folder is TESSERA_DATA_DIR."""
    if os.environ.get("TESSERA_URL"):
        return Client()
    _open_once(as_a_guest=True)
    from tessera.local_client import LocalClient

    return LocalClient()
