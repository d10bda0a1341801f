"""Tries the settings before a server or a worker starts, and names the remedy for a bad one."""

import logging
import socket
from io import BytesIO

from django.conf import settings
from django.core.checks.security.base import check_secret_key
from django.core.files import File
from django.core.files.storage import default_storage

from tessera_core.errors import FailedPrecondition, Unavailable
from tessera_core.jobs.outages import causes, outage_behind
from tessera_core.projects.ids import new_id
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_site import environment
from tessera_site.operations.probes import broker_fault

logger = logging.getLogger(__name__)

FILES_SAMPLED = 5
_NO_ANSWER = ConnectionRefusedError | TimeoutError | socket.gaierror


def check_server() -> None:
    _check_any_process()
    if not settings.SECURE_SSL_REDIRECT:
        return
    if not settings.TESSERA_TRUSTED_PROXIES:
        raise _bad_setting(
            "TESSERA_PUBLIC_URL is https, and the server itself speaks plain HTTP. Set "
            "TESSERA_TRUSTED_PROXIES to the address of the proxy that ends TLS, such as 127.0.0.1."
        )
    if check_secret_key(None):
        raise _bad_setting(
            "TESSERA_SECRET_KEY is too weak for a public server. Set it to 50 random characters "
            "or more, such as the output of `openssl rand -hex 32`."
        )


def check_worker() -> None:
    _check_any_process()
    if fault := broker_fault():
        message = f"Cannot use the broker. Start it, or correct CELERY_BROKER_URL. It said: {fault}"
        if any(isinstance(each, _NO_ANSWER) for each in causes(fault)):
            raise Unavailable("broker_unavailable", message)
        raise _bad_setting(message)


def _check_any_process() -> None:
    for given, meant in environment.misspellings():
        logger.warning("%s is not a setting, and is ignored. Did you mean %s?", given, meant)
    if environment.text("TESSERA_STORAGE_URL"):
        _check_bucket()
    if any(map(environment.text, ("CELERY_BROKER_URL", "DATABASE_URL", "TESSERA_STORAGE_URL"))):
        _check_files_are_shared()


def _check_bucket() -> None:
    """Erasure needs more rights than storing does, and must not be the first to find that out."""
    try:
        storage.keys_under("probe/")
        key = default_storage.save(f"probe/{new_id('file')}", File(BytesIO(b"probe")))
        default_storage.open(key).close()
        storage.discard(key)
    except Exception as error:
        message = (
            "Cannot use the bucket. Check TESSERA_STORAGE_URL and the AWS_ variables: the bucket "
            "must exist, and the credentials must allow reading, writing, and listing and "
            f"deleting object versions and multipart uploads. It said: {error}"
        )
        outage = outage_behind(error)
        raise (Unavailable(outage.reason, message) if outage else _bad_setting(message)) from None


def _check_files_are_shared() -> None:
    taken = Upload.objects.filter(status=Upload.Status.CLAIMED).exclude(storage_key="")
    keys = list(taken.order_by("-id").values_list("storage_key", flat=True)[:FILES_SAMPLED])
    # The folder is looked for, since a deletion may be replacing the file at this moment.
    if keys and not any(storage.keys_under(f"{key.rpartition('/')[0]}/") for key in keys):
        raise _bad_setting(
            "The database names files that this process cannot find. Give every process the same "
            "TESSERA_STORAGE_URL, or else the same TESSERA_DATA_DIR."
        )


def _bad_setting(message: str) -> FailedPrecondition:
    return FailedPrecondition("bad_setting", message)
