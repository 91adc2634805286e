"""A processor of the test host's own.

A network namespace shares /proc/stat with the whole machine. So the test host's processes go into one
cgroup and onto one core, and its snmpd reads a /proc/stat that is written from that cgroup's accounts.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

NICE = -10
TICKS = os.sysconf("SC_CLK_TCK")


def raise_priority(pid: int) -> None:
    """Linux shares a core between sessions first, so the session needs the priority as well."""
    os.setpriority(os.PRIO_PROCESS, pid, NICE)
    with suppress(FileNotFoundError):
        Path(f"/proc/{pid}/autogroup").write_text(str(NICE))


class Processor:
    def __init__(self, cgroup: Path, folder: Path) -> None:
        self._cgroup = cgroup
        self._folder = folder
        self._started = time.monotonic()
        self._idle = 0
        (folder / "cpuinfo").write_text("processor\t: 0\nmodel name\t: lab\n")
        (folder / "stat").write_bytes(self._stat())

    def command(self, *words: object) -> list[str]:
        """Runs a program on this processor, where it sees no other."""
        script = """set -e
            echo $$ > "$1/cgroup.procs"
            mount --bind "$2/stat" /proc/stat
            mount --bind "$2/cpuinfo" /proc/cpuinfo
            shift 2
            exec "$@"
        """
        pinned = ["taskset", "--cpu-list", max(os.sched_getaffinity(0)), "unshare", "--mount"]
        return [*map(str, (*pinned, "sh", "-c", script, "sh", self._cgroup, self._folder, *words))]

    def account(self, stop: threading.Event) -> None:
        raised: set[int] = set()
        with (self._folder / "stat").open("r+b", buffering=0) as file:
            while not stop.wait(0.05):
                os.pwrite(file.fileno(), self._stat(), 0)
                members = set(map(int, (self._cgroup / "cgroup.procs").read_text().split()))
                for pid in members - raised:  # PostgreSQL starts a session for each connection
                    with suppress(ProcessLookupError):
                        raise_priority(pid)
                raised = members

    def _stat(self) -> bytes:
        """Always of one length, since a bind mount follows the file only while it is rewritten in place."""
        used = dict(line.split() for line in (self._cgroup / "cpu.stat").read_text().splitlines())
        user, system = (int(used[key]) * TICKS // 1_000_000 for key in ("user_usec", "system_usec"))
        self._idle = max(self._idle, int((time.monotonic() - self._started) * TICKS) - user - system)
        ticks = f"{user:12} 0 {system:12} {self._idle:12} 0 0 0 0 0 0"
        return f"cpu  {ticks}\ncpu0 {ticks}\nintr 0\nctxt 0\n".encode()


@contextmanager
def own_processor(folder: Path) -> Iterator[Processor]:
    root = next(mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2")
    cgroup = Path(root, f"rulesift-lab-{os.getpid()}")
    cgroup.mkdir()
    stop = threading.Event()
    try:
        processor = Processor(cgroup, folder)
        threading.Thread(target=processor.account, args=[stop]).start()
        yield processor
    finally:
        stop.set()
        (cgroup / "cgroup.kill").write_text("1")
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.1)
        cgroup.rmdir()
