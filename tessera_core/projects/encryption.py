"""Keys that come from the pseudonym key, one for each purpose."""

import base64
import hmac
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


def derived_key(purpose: str) -> bytes:
    return hmac.digest(settings.TESSERA_PSEUDONYM_KEY.encode(), purpose.encode(), "sha256")


def cipher(purpose: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(derived_key(purpose)))
