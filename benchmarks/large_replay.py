"""Peak memory and time of `rulesift replay` on a large synthetic EVE log, and on a tenth of it.

python -m benchmarks.large_replay [MEGABYTES]

Both logs hold nothing but alerts and span three days, so each replay retrains equally often.
Memory is the largest resident set of any one process, and the largest sum over the replay and its miner.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.reading import eve_lines
from rulesift_rules.times import DAY

RULESIFT = Path(sysconfig.get_path("scripts"), "rulesift")


def replay(megabytes: float) -> float:
    alerts = round(megabytes * 1e6 / len(next(eve_lines(1))))
    with tempfile.TemporaryDirectory() as scratch:
        log, out = Path(scratch, "eve.json"), Path(scratch, "out")
        with log.open("wb") as file:
            file.writelines(line + b"\n" for line in islice(eve_lines(3 * DAY / alerts), alerts))
        start, alone, together = time.perf_counter(), 0, 0
        cpu_before = sum(os.times()[2:4])
        process = psutil.Popen([RULESIFT, "replay", log, "--out", out], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                alone, together = max(alone, *sizes), max(together, sum(sizes))
            time.sleep(0.02)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu_before
        if process.returncode:
            sys.exit("the replay failed")
        with (out / "alarms.jsonl").open("rb") as verdicts:
            assert sum(1 for _ in verdicts) == alerts
        print(
            f"{log.stat().st_size / 1e6:,.0f} MB, {alerts:,} alerts: {seconds:.1f} s ({cpu:.1f} s of CPU), "
            f"peak {alone / 1e6:.0f} MB in one process, {together / 1e6:.0f} MB in all"
        )
    return seconds


def main() -> None:
    megabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 1000
    tenth, whole = replay(megabytes / 10), replay(megabytes)
    print(f"ten times the input takes {whole / tenth:.1f} times as long")


if __name__ == "__main__":
    main()
