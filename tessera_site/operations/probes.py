"""Asks each service whether it is there. A probe returns the error that it met, if any."""

import os

from django.conf import settings
from django.db import Error

from tessera_core.projects.models import Project
from tessera_core.uploads import storage

BROKER_TIMEOUT_SECONDS = 5


def database_fault() -> Exception | None:
    try:
        Project.objects.exists()
    except Error as error:
        return error
    return None


def storage_fault() -> Exception | None:
    try:
        storage.keys_under("probe/")
    except Exception as error:  # A bucket's errors have no base in common.
        return error
    if not os.access(settings.TESSERA_DATA_DIR, os.W_OK):
        return PermissionError("The data folder cannot be written.")
    return None


def broker_fault() -> Exception | None:
    from tessera_site.celery import app  # A web process has no use for Celery.

    try:
        with app.connection_for_write(connect_timeout=BROKER_TIMEOUT_SECONDS) as broker:
            broker.ensure_connection(max_retries=0)
    except Exception as error:  # Nor have a broker's.
        return error
    return None
