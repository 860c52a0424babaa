"""Real relay processes, PostgreSQL servers and certificates, all on loopback, for tests and benchmarks."""

import datetime
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def certificate(folder, stem="relay"):
    """A self-signed certificate for 127.0.0.1 and for far.test, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, stem)])
    day = datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName(
        [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("far.test")]
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, paths = serialization.Encoding.PEM, (Path(folder, f"{stem}.crt"), Path(folder, f"{stem}.key"))
    paths[0].write_bytes(builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return paths


class RelayProcess:
    """`social-harness relay serve`. It comes back on the same port each time that it is started."""

    def __init__(self, store, *options):
        self._command = [sys.executable, "-m", "social_harness", "relay", "serve", "--json"]
        self._command += map(str, ["--store", store, *options])
        self.port = 0

    def start(self):
        command = [*self._command, "--listen", f"127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as out:
            said = json.loads("".join(out.readline() for _ in range(4)))
        self.url, self.key = said["url"], said["key"]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


def postgres_programs():
    """The folder that holds `initdb`: on the PATH, or where Debian puts it."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """A server of our own in a temporary folder. With `primary`, its synchronous standby."""

    def __init__(self, primary=None):
        self.folder, self.port, self._primary = Path(tempfile.mkdtemp()), free_port(), primary
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it will not run as root
        self._names = count()
        if self._user:
            shutil.chown(self.folder, "nobody")

    def __enter__(self):
        if primary := self._primary:
            self._run("pg_basebackup", "-d", primary.url(), "-D", "data", "-R", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "-D", "data", "-U", "relay", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        if primary:
            primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.sql("SELECT pg_reload_conf()")
            wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        """Stop at once, with no checkpoint and without waiting for the standby."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data")

    @property
    def pid(self):
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def url(self, database="postgres", *others):
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (self, *others))
        return f"postgresql://relay@{hosts}/{database}"

    def new_store(self):
        """The URL of an empty schema."""
        self.sql(f"CREATE SCHEMA {(name := f'store{next(self._names)}')}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def sql(self, query):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.description and cursor.fetchall()

    def dump(self):
        """The default database as plain SQL, which `sql` can load."""
        lines = self._run("pg_dump", "--inserts", "--no-owner", self.url()).splitlines(keepends=True)
        return "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\")))

    def _run(self, program, *args):
        command = [postgres_programs() / program, *args]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
