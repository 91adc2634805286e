"""The test host: snmpd, PostgreSQL and the web app."""

import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.lab.network import HOST_ADDRESS, WEB_PORT, Namespace
from benchmarks.lab.processor import Processor

_SNMPD_CONFIG = f"""
agentaddress udp:{HOST_ADDRESS}:161,udp:127.0.0.1:161
rocommunity public
rwcommunity private 127.0.0.1
dontLogTCPWrappersConnects yes
"""
_CACHE_TIMEOUT = ".1.3.6.1.4.1.8072.1.5.3.1.2"
_CACHED_TABLES = [f".1.3.6.1.2.1.{table}" for table in ("2.2", "4", "5", "6", "7")]  # interfaces, IP to UDP
_PRODUCTS = """
    CREATE TABLE products AS SELECT id, id % 100 AS shelf FROM generate_series(1, 20000) AS id;
    CREATE INDEX ON products (shelf)
"""
_AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]


class Service:
    """A program that is ready once it listens on its port."""

    def __init__(self, namespace: Namespace, command: list[str], port: int, stop: signal.Signals) -> None:
        self._namespace, self._command, self._port, self._stop = namespace, command, port, stop
        self._start()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._process.send_signal(self._stop)
        yield
        self._process.wait()
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(self._command)
        while not self._namespace.run("ss", "-Hlntu", f"sport = {self._port}"):
            if self._process.poll() is not None:
                raise subprocess.CalledProcessError(self._process.returncode, self._command)
            time.sleep(0.1)


class Host:
    """Its programs end with its processor."""

    def __init__(self, namespace: Namespace, processor: Processor, folder: Path) -> None:
        self._namespace, self._processor = namespace, processor
        self._start_snmpd(folder)
        self.database = self._start_database(folder / "database")
        self.app = self._service(WEB_PORT, sys.executable, "-m", "benchmarks.lab.shop")

    @contextmanager
    def hogged(self) -> Iterator[None]:
        with subprocess.Popen(self._command("sha256sum", "/dev/zero")) as hog:
            try:
                yield
            finally:
                hog.kill()

    def _start_snmpd(self, folder: Path) -> None:
        config = folder / "lab.conf"
        config.write_text(_SNMPD_CONFIG)
        environment = ["env", "MIBS=", f"SNMP_PERSISTENT_DIR={folder}"]
        self._service(161, *environment, "snmpd", "-f", "-C", "-c", config, "-Lf", folder / "snmpd.log")
        # The caches last 3 to 5 s, longer than a window. The processor's cannot be turned off.
        for table in _CACHED_TABLES:
            self._namespace.run("snmpset", "-v2c", "-cprivate", "127.0.0.1", _CACHE_TIMEOUT + table, "i", 0)

    def _start_database(self, folder: Path) -> Service:
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        folder.mkdir()
        shutil.chown(folder, "postgres")
        self._namespace.run(*_AS_POSTGRES, "env", "-C", "/", programs / "initdb", "-NA", "trust", folder)
        server = [
            programs / "postgres",
            "-D",
            folder,
            "-k",
            folder,
            "--fsync=off",
            "--log-min-messages=panic",
        ]
        database = self._service(5432, *_AS_POSTGRES, "env", "-C", "/", *server, stop=signal.SIGINT)
        while subprocess.call([programs / "pg_isready", "-qh", folder]):
            time.sleep(0.1)
        self._namespace.run(programs / "psql", "-h", folder, "-U", "postgres", "-c", _PRODUCTS)
        return database

    def _service(self, port: int, *words: object, stop: signal.Signals = signal.SIGTERM) -> Service:
        return Service(self._namespace, self._command(*words), port, stop)

    def _command(self, *words: object) -> list[str]:
        return self._processor.command(*self._namespace.command(*words))
