"""How the fault search scales with ranks and with rows. It needs two idle cores.

Each figure is the best of three wall times, from the first collective call of a running job to its rules:
measuring the ranks' speeds and scattering the rows count, starting Python and loading the kernel do not.

    python -m benchmarks.fault_scale [ROWS]
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic_faults import synthetic_windows
from rulesift_miner.anomaly.search import mine_faults
from rulesift_miner.world import Alone
from rulesift_rules.job import Job, Windows

REPEATS = 3


def as_rank(folder: Path) -> None:
    from rulesift_miner.mpi import MpiWorld

    mine_faults(synthetic_windows(10_000), Job(), Alone())
    world = MpiWorld(lambda message: None)
    windows = Windows.read(folder) if world.rank == 0 else None
    began = time.perf_counter()
    rules = mine_faults(windows, Job(), world)
    if world.rank == 0:
        print(json.dumps([time.perf_counter() - began, [rule.sentence() for rule in rules]]))


def search(rows: int, ranks: int) -> tuple[float, list[str]]:
    launcher = [Path(sysconfig.get_path("scripts"), "mpiexec.gforker"), "-n", str(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        synthetic_windows(rows).write(Path(folder))
        command = [*launcher, sys.executable, "-m", "mpi4py", "-m", __spec__.name, "--rank", folder]
        environment = os.environ | {"UCX_TLS": "self,sm"}
        seconds, rules = min(
            json.loads(subprocess.check_output(command, env=environment)) for _ in range(REPEATS)
        )
    print(f"{rows:>10,} synthetic rows on {ranks} rank(s): {seconds:6.2f} s, {len(rules)} rules", flush=True)
    return seconds, rules


def main(rows: int = 4_000_000) -> None:
    (tenth, _), (one, alone), (two, together) = search(rows // 10, 1), search(rows, 1), search(rows, 2)
    assert alone == together
    print(f"two ranks are {one / two:.2f} times as fast as one, with the same rules")
    print(f"ten times the rows take {one / tenth:.1f} times as long")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        as_rank(Path(sys.argv[2]))
    else:
        main(*map(int, sys.argv[1:]))
