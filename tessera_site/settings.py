"""Settings, all from the environment. With none set, Tessera runs embedded and on loopback."""

import hmac
import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from tessera_site import data_folder
from tessera_site import environment as env

MIB, GIB = 1 << 20, 1 << 30

# A wheel carries the templates and static files inside this package.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TESSERA_EMBEDDED = not env.url(
    "CELERY_BROKER_URL",
    ("redis", "rediss", "redis+socket", "amqp", "amqps", "pyamqp"),
    example="redis://HOST:6379/0 or amqp://USER:PASSWORD@HOST:5672/VHOST",
)
TESSERA_DATA_DIR = data_folder.prepare(Path(env.text("TESSERA_DATA_DIR", "tessera-data")))
TESSERA_PSEUDONYM_KEY = env.text("TESSERA_PSEUDONYM_KEY") or data_folder.secret(
    TESSERA_DATA_DIR / "pseudonym.key"
)


def _secret_key() -> str:
    if TESSERA_EMBEDDED or not env.text("TESSERA_PSEUDONYM_KEY"):
        return data_folder.secret(TESSERA_DATA_DIR / "secret.key")
    if len(TESSERA_PSEUDONYM_KEY) < 32:
        raise ImproperlyConfigured(
            "TESSERA_PSEUDONYM_KEY is too short to derive a secret key from. Set "
            "TESSERA_SECRET_KEY, such as to the output of `openssl rand -hex 32`."
        )
    # These servers may share no folder, and each must accept what another has signed.
    return hmac.new(TESSERA_PSEUDONYM_KEY.encode(), b"secret key", "sha256").hexdigest()


SECRET_KEY = env.text("TESSERA_SECRET_KEY") or _secret_key()

TESSERA_MAX_SCORE_FILE_BYTES = env.count("TESSERA_MAX_SCORE_FILE_BYTES", 2 * GIB)
TESSERA_MAX_SCORE_FILE_ROWS = env.count("TESSERA_MAX_SCORE_FILE_ROWS", 50_000_000)
TESSERA_MAX_SOURCE_FILE_BYTES = env.count("TESSERA_MAX_SOURCE_FILE_BYTES", 2 * GIB)
TESSERA_MAX_EVENT_FILE_ROWS = env.count("TESSERA_MAX_EVENT_FILE_ROWS", 200_000_000)
TESSERA_MAX_TABLE_ROWS = env.count("TESSERA_MAX_TABLE_ROWS", 50_000_000)
TESSERA_MAX_DECODED_BYTES = env.count("TESSERA_MAX_DECODED_BYTES", 4 * GIB)
TESSERA_MAX_DERIVED_TARGETS = env.count("TESSERA_MAX_DERIVED_TARGETS", 10_000_000)
TESSERA_MAX_FEATURE_VALUES = env.count("TESSERA_MAX_FEATURE_VALUES", 500_000_000)
TESSERA_MAX_COLUMNS = env.count("TESSERA_MAX_COLUMNS", 2_000)
TESSERA_MAX_JSON_BYTES = env.count("TESSERA_MAX_JSON_BYTES", MIB)
TESSERA_RETENTION_DAYS = env.count("TESSERA_RETENTION_DAYS", 0, least=0)

TESSERA_RESERVED_CPUS = env.count("TESSERA_RESERVED_CPUS", os.cpu_count() or 1)
TESSERA_REFERENCE_SECONDS = env.count("TESSERA_REFERENCE_SECONDS", 60)

TESSERA_WEB_PROCESSES = env.count("TESSERA_WEB_PROCESSES", min(os.cpu_count() or 1, 4))
if sys.platform == "win32":  # A child cannot be handed the listening socket there.
    TESSERA_WEB_PROCESSES = 1
TESSERA_WORKER_THREADS = env.count("TESSERA_WORKER_THREADS", 4)
TESSERA_WORKER_TIMEOUT_SECONDS = env.count("TESSERA_WORKER_TIMEOUT_SECONDS", 60, least=6)
TESSERA_SHUTDOWN_SECONDS = env.count("TESSERA_SHUTDOWN_SECONDS", 20, least=0)
TESSERA_IDLE_SECONDS = env.count("TESSERA_IDLE_SECONDS", 120)
TESSERA_METRICS_TOKEN = env.text("TESSERA_METRICS_TOKEN")
TESSERA_READS_PER_MINUTE = env.count("TESSERA_READS_PER_MINUTE", 60_000, least=0)
TESSERA_WRITES_PER_MINUTE = env.count("TESSERA_WRITES_PER_MINUTE", 6_000, least=0)
TESSERA_SIGN_INS_PER_MINUTE = env.count("TESSERA_SIGN_INS_PER_MINUTE", 120, least=0)
TESSERA_WRONG_KEYS_PER_MINUTE = env.count("TESSERA_WRONG_KEYS_PER_MINUTE", 600, least=0)

# numba refuses to load when it has nowhere to keep compiled code.
if not os.access(_PACKAGE, os.W_OK):
    os.environ.setdefault("NUMBA_CACHE_DIR", str(TESSERA_DATA_DIR / "compiled"))

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.host_names("TESSERA_ALLOWED_HOSTS")]
TESSERA_TRUSTED_PROXIES = env.networks("TESSERA_TRUSTED_PROXIES")
TESSERA_PROXY_COUNT = env.count("TESSERA_PROXY_COUNT", 1)
TESSERA_PUBLIC_URL = ""
if _public := env.public_url("TESSERA_PUBLIC_URL"):
    TESSERA_PUBLIC_URL = f"{_public.scheme}://{_public.netloc.lower()}"
    ALLOWED_HOSTS.append(split_domain_port(_public.netloc)[0])
    CSRF_TRUSTED_ORIGINS = [TESSERA_PUBLIC_URL]
if _public and _public.scheme == "https":
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

TESSERA_WEBHOOK_NETWORKS = env.networks("TESSERA_WEBHOOK_NETWORKS")
TESSERA_EMAIL_FROM, _mail_server = env.mail("TESSERA_EMAIL_FROM", server="TESSERA_EMAIL_URL")
globals().update(_mail_server)  # EMAIL_HOST and its like.
EMAIL_TIMEOUT = 15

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
    "tessera_core.projects",
    "tessera_core.jobs",
    "tessera_core.web",
    "tessera_core.pages",
    "tessera_core.uploads",
    "tessera_core.notifications",
    "tessera_core.entities",
    "tessera_core.purges",
    "tessera_core.datasets",
    "comparators",
    "protocols",
    "evaluations",
    "evaluations.backtests",
    "tessera_flows.bakeoffs",
    "tessera_flows.deliveries",
    "tessera_flows.monitors",
    "tessera_flows.suites",
    "tessera_site.operations",
]

MIDDLEWARE = [
    "tessera_site.operations.middleware.answer_probes",
    "tessera_site.operations.middleware.observe",
    "tessera_site.operations.middleware.limit_wrong_keys",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "tessera_site.operations.middleware.PageGuard",
    "axes.middleware.AxesMiddleware",
]

_database = env.database("DATABASE_URL", default_file=TESSERA_DATA_DIR / "tessera.sqlite3")
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}


def file_storage(url: str) -> dict[str, Any]:
    if not url:
        private = {"file_permissions_mode": 0o600, "directory_permissions_mode": 0o700}
        return {
            "BACKEND": "tessera_core.uploads.local_files.LocalFiles",
            "OPTIONS": {"location": TESSERA_DATA_DIR / "files", **private},
        }
    options = env.bucket("TESSERA_STORAGE_URL", url)
    from botocore.config import Config  # Slow to load, and of no use without a bucket.

    return {
        "BACKEND": "tessera_core.uploads.bucket_files.BucketFiles",
        "OPTIONS": {
            "client_config": Config(
                signature_version="s3v4",
                connect_timeout=5,
                # Several stores refuse boto3's own checksums. We check each file's SHA-256.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                retries={"mode": "standard", "total_max_attempts": 3},
            ),
            "max_memory_size": 16 * MIB,
            **options,
        },
    }


FILE_UPLOAD_TEMP_DIR = TESSERA_DATA_DIR  # Where a large file from a bucket is spooled.
FILE_UPLOAD_HANDLERS = [
    "tessera_core.web.parsers.SmallFiles",
    "tessera_core.web.parsers.NamelessFiles",
]
STORAGES = {
    "default": file_storage(env.text("TESSERA_STORAGE_URL")),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

CELERY_BROKER_URL = env.text("CELERY_BROKER_URL", "memory://localhost")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, float] = (
    {"polling_interval": 0.02}
    if TESSERA_EMBEDDED
    else {"socket_timeout": 10, "socket_connect_timeout": 5, "write_timeout": 10}
)
# Left to itself, Celery accepts any certificate.
CELERY_BROKER_USE_SSL = {
    "rediss": {"ssl_cert_reqs": "required", "ssl_check_hostname": True},
    "amqps": {"context": {"check_hostname": True}, "server_hostname": None},
}.get(CELERY_BROKER_URL.partition(":")[0].lower(), False)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = CELERY_BROKER_CHANNEL_ERROR_RETRY = True
CELERY_TASK_DEFAULT_QUEUE = "tessera"  # Another application may be using the broker's default.
CELERY_TASK_PUBLISH_RETRY = False  # The relay tries again, from the row.
# The in-memory transport waits seconds before it notices that a prefetched message was taken.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0 if TESSERA_EMBEDDED else 1
CELERY_WORKER_POOL = "solo"  # A task only hands its job to a thread: see `WorkerPool`.
CELERY_WORKER_CONCURRENCY = 1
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
    "DEFAULT_AUTHENTICATION_CLASSES": ["tessera_core.web.authentication.BearerKey"],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_THROTTLE_CLASSES": ["tessera_site.operations.limits.KeyLimit"],
    "DEFAULT_PARSER_CLASSES": ["tessera_core.web.parsers.BoundedJson"],
    "DEFAULT_RENDERER_CLASSES": ["tessera_core.web.renderers.FastJson"],
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "tessera_core.web.envelope.handle_exception",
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
    "POSTPROCESSING_HOOKS": ["evaluations.api.add_report_components"],
}

_log_format = env.choice(
    "TESSERA_LOG_FORMAT", ("text", "json"), "text" if TESSERA_EMBEDDED else "json"
)
_log_level = env.choice(
    "TESSERA_LOG_LEVEL", ("info", "warning", "error"), "warning" if TESSERA_EMBEDDED else "info"
).upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"class": "tessera_core.web.logs.TextLines"},
        "json": {"class": "tessera_core.web.logs.JsonLines"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _log_format}},
    "root": {"handlers": ["stderr"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        "tessera_core": {"level": _log_level},
        "tessera_site": {"level": _log_level},
        # A refusal is the caller's to read, and a busy queue is not a fault.
        "django.request": {
            "filters": [lambda record: record.exc_info and record.levelname == "ERROR"]
        },
        "waitress.queue": {"level": "ERROR"},
    },
}
