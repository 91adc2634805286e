"""Real programs on loopback, for the tests at the edges."""

import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

RULESIFT = str(Path(sysconfig.get_path("scripts"), "rulesift"))


def program(name):
    """The path of an installed program. Skips the test if there is none."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return path or pytest.skip(f"{name} is not installed")


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, timeout=60):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.05)
    return result


@contextmanager
def running(*command, **options):
    """A process that is killed, with its whole group, on the way out."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def rulesift(*arguments, check=True, **options):
    done = subprocess.run([RULESIFT, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done
