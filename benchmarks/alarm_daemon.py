"""From EVE file to durable verdict on the real daemon, with 1,000 suppressions, against `json.loads`.

The alarms are synthetic. The clock stops when the daemon's counter, which counts only what is committed,
reaches them all and the kept ones are in the output file. CPU time is the whole daemon's.

    python -m benchmarks.alarm_daemon [ALARMS]
"""

import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import psutil

from benchmarks.alarm_log import eve_lines, synthetic_log
from rulesift_rules.ruleset import RuleSet, dump_rules
from rulesift_rules.suppression import Match, Suppression
from tests.service.daemon import Daemon, daemon

SIGNATURES = 200
REGIONS = [
    {"src_ip": "10.0.0.0/19", "dest_ip": "external", "proto": "TCP"},
    {"src_ip": "10.0.32.0/19", "dest_ip": "external", "dest_port": "privileged"},
    {"src_ip": "external", "dest_ip": "10.0.0.0/18", "sensor": "ids"},
    {"src_ip": "10.0.0.0/18", "dest_ip": "10.0.0.0/19", "severity": 3},
    {"src_ip": "10.0.32.0/19", "dest_ip": "internal", "time": "night"},
]


def suppressions() -> RuleSet:
    matches = (
        Match(engine="suricata", sid=9_000_000 + n, **at) for n, at in product(range(SIGNATURES), REGIONS)
    )
    rules = (Suppression(id=f"noise-{n}", match=match, state="active") for n, match in enumerate(matches))
    return RuleSet(suppressions=tuple(rules))


def parsing_seconds(path: Path) -> float:
    began = time.process_time()
    with path.open() as file:
        for line in file:
            json.loads(line)
    return time.process_time() - began


def finished(running: Daemon, total: int) -> bool:
    """One scrape, read as text: asking must cost the daemon and this process as little as it can."""
    samples = [line.rpartition(" ") for line in running.get("/metrics")[1].splitlines()]

    def value(prefix: str) -> float:
        return sum(float(number) for name, _, number in samples if name.startswith(prefix))

    kept = sum(float(number) for name, _, number in samples if 'verdict="kept"' in name)
    return value("rulesift_alarms_total") == total and value("rulesift_delivered_alarms_total") == kept


def main(size: int = 500_000) -> None:
    log = synthetic_log(size, SIGNATURES)
    with tempfile.TemporaryDirectory() as name:
        staged, followed, rules, kept = (
            Path(name, file) for file in ("new", "eve.json", "rules.yaml", "kept")
        )
        with staged.open("wb") as file:
            file.writelines(eve_lines(log))
        rules.write_text(dump_rules(suppressions()))
        parsing = parsing_seconds(staged)
        with daemon(Path(name), rules=rules, alarms={"files": [followed]}, outputs={"file": kept}) as running:
            process = psutil.Process(running.process.pid)
            began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])
            staged.rename(followed)
            while not finished(running, len(log)):
                time.sleep(0.5)
            wall, cpu = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu_before
            suppressed = running.metric("rulesift_alarms_total", verdict="suppressed")
    print(f"{len(log):,} alarms, {suppressed / len(log):.0%} suppressed")
    print(f"json.loads: {len(log) / parsing:,.0f} a CPU-second")
    print(f"daemon: {len(log) / cpu:,.0f} a CPU-second, {parsing / cpu:.2f} of json's rate")
    print(f"daemon: {len(log) / wall:,.0f} a second, {parsing / wall:.2f} of json's rate")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
