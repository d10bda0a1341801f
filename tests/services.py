"""Private instances of PostgreSQL, Redis, RabbitMQ and an S3 store, on free loopback ports.

Each is started from the installed program in a folder of its own, so that a test can kill it.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import boto3
import kombu
import psutil
import psycopg
from kombu.exceptions import OperationalError

from tests.installation import eventually

LOOPBACK = "127.0.0.1"
BUCKET = "tessera"


class NotInstalled(Exception):
    pass


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        raise NotInstalled(f"needs {name}")
    return found


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def kill_with_descendants(process):
    with suppress(psutil.NoSuchProcess):
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Service:
    """`stop` is a crash, and `start` brings it back on the same port with whatever survived."""

    user = None

    def __init__(self):
        self.port = free_port()
        self.process = None

    def __enter__(self):
        self.folder = Path(mkdtemp(prefix="tessera-service-"))
        try:
            self.install()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def install(self):
        pass

    def start(self):
        self.process = self.launch(*self.command())

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(OSError, psycopg.Error, OperationalError):
                self.ping()
                return True

        eventually(answers, seconds=180, pause=0.1)

    def stop(self):
        if self.process and self.process.poll() is None:
            kill_with_descendants(self.process)

    def ping(self):
        socket.create_connection((LOOPBACK, self.port), timeout=5).close()

    def variables(self):
        return {}

    def launch(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=os.environ | self.variables(),
                user=self.user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


class Postgres(Service):
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.

    def install(self):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = Path(program("initdb", *versions))
        self.server = initdb.with_name("postgres")
        if self.user:
            shutil.chown(self.folder, self.user)
        options = "-Ddata", "-Atrust", "-Upostgres", "-EUTF8", "--no-locale", "--no-sync"
        assert self.launch(initdb, *options).wait() == 0, (self.folder / "log").read_text()

    def command(self):
        # The process may be killed, but the machine stays up, so nothing needs syncing.
        return self.server, "-D", "data", "-h", LOOPBACK, "-p", self.port, "-k", "", "-F"

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)  # A crash, but one that frees shared memory.
            self.process.wait()

    def ping(self):
        self.query("postgres", "select 1")

    def url(self, database):
        return f"postgres://postgres@{LOOPBACK}:{self.port}/{database}"

    def query(self, database, statement, *parameters):
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def create(self, database, template="template1"):
        self.query("postgres", f"create database {database} template {template}")
        # Without this, a crash takes the copy's sequences back to where the template's were.
        self.query("postgres", "checkpoint")


class Broker(Service):
    def ping(self):
        with kombu.Connection(self.url, connect_timeout=5) as connection:
            connection.ensure_connection(max_retries=0)


class Redis(Broker):
    @property
    def url(self):
        return f"redis://{LOOPBACK}:{self.port}/0"

    def command(self):
        return program("redis-server"), "--bind", LOOPBACK, "--port", self.port, "--save", ""


class RabbitMQ(Broker):
    names = None  # Erlang's name server, which would otherwise be the machine's.

    @property
    def url(self):
        return f"amqp://guest:guest@{LOOPBACK}:{self.port}//"

    def install(self):
        self.names_port, self.cluster_port = free_port(), free_port()
        (self.folder / "plugins").write_text("[].")
        self.names = self.launch(program("epmd"), "-address", LOOPBACK, "-port", self.names_port)

    def __exit__(self, *_):
        if self.names:
            kill_with_descendants(self.names)
        super().__exit__()

    def command(self):
        # Debian's wrapper on the PATH would switch to the system's own user and folders.
        return [program("rabbitmq-server", "/usr/lib/rabbitmq/bin")]

    def variables(self):
        own = {
            "NODENAME": f"tessera{self.port}@localhost",
            "NODE_IP_ADDRESS": LOOPBACK,
            "NODE_PORT": self.port,
            "DIST_PORT": self.cluster_port,
            "MNESIA_BASE": self.folder / "data",
            "LOG_BASE": self.folder,
            "LOGS": "-",
            "CONFIG_FILE": self.folder / "rabbitmq",
            "ADVANCED_CONFIG_FILE": self.folder / "advanced.config",
            "CONF_ENV_FILE": self.folder / "rabbitmq-env.conf",
            "ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false +S 1 +sbwt none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        return {f"RABBITMQ_{name}": str(value) for name, value in own.items()} | {
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(self.names_port),
        }


BROKERS = {"redis": Redis, "rabbitmq": RabbitMQ}


class Nginx(Service):
    """Ends TLS for localhost, with a certificate of its own."""

    def __init__(self, location):
        super().__init__()
        self.location = location

    def install(self):
        self.certificate = self.folder / "certificate"
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        assert self.launch(program("openssl"), *request.split(), *names.split()).wait() == 0
        spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; {" ".join(f"{each}_temp_path {each};" for each in spools)}
                server {{
                    listen {LOOPBACK}:{self.port} ssl;
                    ssl_certificate certificate; ssl_certificate_key key;
                    {self.location}
                }}
            }}""")

    def command(self):
        return program("nginx", "/usr/sbin"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"


class Gate:
    """Relays a port to another. Closed, it refuses connections and cuts those that it had."""

    def __init__(self, target):
        self.port, self.target = free_port(), target
        self.sockets = set()

    def open(self):
        listener = socket.create_server((LOOPBACK, self.port))
        self.sockets.add(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def close(self):
        for each in list(self.sockets):
            self._cut(each)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((LOOPBACK, self.target))
                self.sockets.update(ends)
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        self._cut(source)
        self._cut(sink)

    def _cut(self, end):
        self.sockets.discard(end)
        with suppress(OSError), end:
            end.shutdown(socket.SHUT_RDWR)


class Store(Service):
    """moto's server with a versioned bucket. Its files are in memory, so a gate plays a crash."""

    CREDENTIALS = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def install(self):
        self.gate = Gate(self.port)

    def __enter__(self):
        super().__enter__()
        self.gate.open()
        self.s3 = boto3.client(
            "s3",
            endpoint_url=f"http://{LOOPBACK}:{self.port}",
            aws_access_key_id="testing",
            aws_secret_access_key="testing",
            region_name="us-east-1",
        )
        self.s3.create_bucket(Bucket=BUCKET)
        self.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
        return self

    def __exit__(self, *_):
        self.gate.close()
        super().__exit__()

    def command(self):
        # One request at a time: with threads, moto fails a listing that meets a deletion.
        script = (
            "import moto.server as moto, werkzeug; "
            "s3 = moto.DomainDispatcherApplication(moto.create_backend_app); "
            f"werkzeug.run_simple({LOOPBACK!r}, {self.port}, s3)"
        )
        return sys.executable, "-c", script

    def url(self, prefix, bucket=BUCKET):
        return f"s3://{bucket}/{prefix}?endpoint_url=http://{LOOPBACK}:{self.gate.port}"

    def versions(self, prefix):
        """The key and the bytes of every version of every file."""
        pages = self.s3.get_paginator("list_object_versions")
        for page in pages.paginate(Bucket=BUCKET, Prefix=f"{prefix}/"):
            for each in page.get("Versions", ()):
                stored = self.s3.get_object(
                    Bucket=BUCKET, Key=each["Key"], VersionId=each["VersionId"]
                )
                yield each["Key"].removeprefix(f"{prefix}/"), stored["Body"].read()

    def copy(self, prefix, to):
        for key, data in self.versions(prefix):
            self.s3.put_object(Bucket=BUCKET, Key=f"{to}/{key}", Body=data)
