"""Settings, all from the environment. With none set, Tessera runs embedded and on loopback."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from tessera_site import data_folder

env = environ.Env()
MIB = 1024 * 1024


def _count(name: str, default: int) -> int:
    text = os.environ.get(name, str(default))
    if not (text.isdecimal() and int(text) > 0):
        raise ImproperlyConfigured(f"{name} must be a whole number above 0, not {text!r}.")
    return int(text)


# A wheel carries the templates and static files inside this package.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TESSERA_DATA_DIR = data_folder.prepare(Path(os.environ.get("TESSERA_DATA_DIR") or "tessera-data"))
TESSERA_PSEUDONYM_KEY = os.environ.get("TESSERA_PSEUDONYM_KEY") or data_folder.secret(
    TESSERA_DATA_DIR / "pseudonym.key"
)
SECRET_KEY = os.environ.get("TESSERA_SECRET_KEY") or data_folder.secret(
    TESSERA_DATA_DIR / "secret.key"
)

TESSERA_MAX_SCORE_FILE_BYTES = _count("TESSERA_MAX_SCORE_FILE_BYTES", 64 * MIB)
TESSERA_MAX_SCORE_FILE_ROWS = _count("TESSERA_MAX_SCORE_FILE_ROWS", 20_000_000)
TESSERA_MAX_SOURCE_FILE_BYTES = _count("TESSERA_MAX_SOURCE_FILE_BYTES", 1024 * MIB)
TESSERA_MAX_EVENT_FILE_ROWS = _count("TESSERA_MAX_EVENT_FILE_ROWS", 200_000_000)
TESSERA_MAX_TABLE_ROWS = _count("TESSERA_MAX_TABLE_ROWS", 20_000_000)
TESSERA_MAX_DECODED_BYTES = _count("TESSERA_MAX_DECODED_BYTES", 4096 * MIB)
TESSERA_MAX_DERIVED_TARGETS = _count("TESSERA_MAX_DERIVED_TARGETS", 10_000_000)
TESSERA_MAX_FEATURE_VALUES = _count("TESSERA_MAX_FEATURE_VALUES", 500_000_000)
TESSERA_MAX_COLUMNS = _count("TESSERA_MAX_COLUMNS", 2_000)
TESSERA_MAX_JSON_BYTES = _count("TESSERA_MAX_JSON_BYTES", MIB)

TESSERA_RESERVED_CPUS = _count("TESSERA_RESERVED_CPUS", os.cpu_count() or 1)
TESSERA_REFERENCE_SECONDS = _count("TESSERA_REFERENCE_SECONDS", 60)

# numba refuses to load when it has nowhere to keep compiled code.
if not os.access(_PACKAGE, os.W_OK):
    os.environ.setdefault("NUMBA_CACHE_DIR", str(TESSERA_DATA_DIR / "compiled"))

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("TESSERA_ALLOWED_HOSTS", default=[])]
ROOT_URLCONF = "tessera_site.urls"
APPEND_SLASH = False
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "tessera_site.console.ConsoleConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "rest_framework_api_key",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "foundation.projects",
    "foundation.jobs",
    "foundation.web",
    "foundation.uploads",
    "foundation.entities",
    "foundation.datasets",
    "comparators",
    "protocols",
    "suites",
    "evaluations",
    "evaluations.backtests",
    "evaluations.bakeoffs",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

_SQLITE = "django.db.backends.sqlite3"
_database: dict[str, Any] = {"ENGINE": _SQLITE, "NAME": TESSERA_DATA_DIR / "tessera.sqlite3"}
if os.environ.get("DATABASE_URL"):
    _database = env.db()
if _database.get("ENGINE") == _SQLITE:
    _database["OPTIONS"] = {
        # A transaction that reads and then writes fails under load unless it locks at its start.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL;PRAGMA synchronous=NORMAL;PRAGMA secure_delete=ON",
    }
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}


def _file_storage(url: str) -> dict[str, Any]:
    if not url:
        private = {"file_permissions_mode": 0o600, "directory_permissions_mode": 0o700}
        return {
            "BACKEND": "foundation.uploads.local_files.LocalFiles",
            "OPTIONS": {"location": TESSERA_DATA_DIR / "files", **private},
        }
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    if (
        parts.scheme != "s3"
        or not parts.netloc
        or not set(options) <= {"endpoint_url", "region_name"}
    ):
        raise ImproperlyConfigured(
            "TESSERA_STORAGE_URL must be s3://BUCKET/PREFIX, with ?endpoint_url= or ?region_name= "
            "if need be."
        )
    return {
        "BACKEND": "foundation.uploads.bucket_files.BucketFiles",
        "OPTIONS": {
            "bucket_name": parts.netloc,
            "location": parts.path.strip("/"),
            "signature_version": "s3v4",
            "max_memory_size": 16 * MIB,
            **options,
        },
    }


FILE_UPLOAD_TEMP_DIR = TESSERA_DATA_DIR  # Where a large file from a bucket is spooled.
STORAGES = {
    "default": _file_storage(os.environ.get("TESSERA_STORAGE_URL", "")),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

TESSERA_EMBEDDED = not os.environ.get("CELERY_BROKER_URL")
CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL") or "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02} if TESSERA_EMBEDDED else {}
# The in-memory transport waits seconds before it notices that a prefetched message was taken.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0 if TESSERA_EMBEDDED else 1
# Threads, because a fork after polars has run hangs, and the kernels release the GIL anyway.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = _count("TESSERA_WORKER_THREADS", 4)
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_TASK_IGNORE_RESULT = True

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "django.template.context_processors.request",
            ]
        },
    }
]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
PASSWORD_RESET_TIMEOUT = 3600  # The life of a one-time sign-in link.
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "locked_out.html"
AXES_RESET_ON_SUCCESS = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["foundation.web.authentication.BearerKey"],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["foundation.web.parsers.BoundedJson"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "foundation.web.envelope.handle_exception",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tessera",
    "DESCRIPTION": "Is this model really better than the scores we use today?",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "POSTPROCESSING_HOOKS": ["evaluations.serializers.add_report_components"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "foundation.web.logs.WithoutEntityIds",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # A refusal is the caller's to read, and a busy queue is not a fault.
        "django.request": {"filters": [lambda record: getattr(record, "status_code", 500) == 500]},
        "waitress.queue": {"level": "ERROR"},
    },
}
