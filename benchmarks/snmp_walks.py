"""Checks `rulesift poll --json` against recorded walks of real devices, served by snmpsim.

    python -m benchmarks.snmp_walks FOLDER [--snmpsim PATH]

Each FOLDER/NAME.snmprec must give every port in the file, under a name of its own, with the file's counters.
Install snmpsim, with pysmi and cryptography, in an environment of its own.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.processes import eventually, free_port, rulesift, running

IF_TABLE, IF_X_TABLE = "1.3.6.1.2.1.2.2.1", "1.3.6.1.2.1.31.1.1.1"
COUNTERS = {  # each one's 32-bit column, and its 64-bit one
    "ifInOctets": (f"{IF_TABLE}.10", f"{IF_X_TABLE}.6"),
    "ifOutOctets": (f"{IF_TABLE}.16", f"{IF_X_TABLE}.10"),
    "ifInUcastPkts": (f"{IF_TABLE}.11", f"{IF_X_TABLE}.7"),
    "ifOutUcastPkts": (f"{IF_TABLE}.17", f"{IF_X_TABLE}.11"),
    "ifInMulticastPkts": (f"{IF_X_TABLE}.2", f"{IF_X_TABLE}.8"),
    "ifOutMulticastPkts": (f"{IF_X_TABLE}.4", f"{IF_X_TABLE}.12"),
    "ifInBroadcastPkts": (f"{IF_X_TABLE}.3", f"{IF_X_TABLE}.9"),
    "ifOutBroadcastPkts": (f"{IF_X_TABLE}.5", f"{IF_X_TABLE}.13"),
    "ifInDiscards": (f"{IF_TABLE}.13",),
    "ifOutDiscards": (f"{IF_TABLE}.19",),
    "ifInErrors": (f"{IF_TABLE}.14",),
    "ifOutErrors": (f"{IF_TABLE}.20",),
}


def recorded(walk):
    """Each port's counters by ifIndex: of two widths the larger, since a sound 64-bit one is never less."""
    cells = {oid: value for oid, _, value in (line.split("|", 2) for line in walk.read_text().splitlines())}
    ports = {
        int(oid.rpartition(".")[2]): {} for oid in cells if oid.startswith((f"{IF_TABLE}.", f"{IF_X_TABLE}."))
    }
    for index, counters in ports.items():
        for name, columns in COUNTERS.items():
            if values := [int(cells[oid]) for column in columns if (oid := f"{column}.{index}") in cells]:
                counters[name] = max(values)
    return ports


def is_right(walk, port):
    def poll():
        return rulesift("poll", f"127.0.0.1:{port}", "--community", walk.stem, "--json", check=False).stdout

    ports = json.loads(eventually(poll))["interfaces"]
    unique = len({port["name"] for port in ports}) == len(ports)
    exact = {port["index"]: port["counters"] for port in ports} == recorded(walk)
    names, counters = "unique" if unique else "REPEATED", "right" if exact else "WRONG"
    print(f"{walk.stem:20} {len(ports):4} ports, names {names}, counters {counters}")
    return unique and exact


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--snmpsim", default="snmpsim-command-responder")
    arguments = parser.parse_args()
    walks = sorted(arguments.folder.glob("*.snmprec"))
    if not walks or not shutil.which(arguments.snmpsim):
        parser.error("needs snmpsim, and a folder of .snmprec files")
    with tempfile.TemporaryDirectory() as folder:
        port = free_port(socket.SOCK_DGRAM)
        data = shutil.copytree(arguments.folder, Path(folder, "walks"))
        options = [f"--data-dir={data}", f"--cache-dir={folder}", f"--agent-udpv4-endpoint=127.0.0.1:{port}"]
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options += ["--process-user=nobody", "--process-group=nogroup"]
        with running(arguments.snmpsim, *options, stderr=subprocess.DEVNULL):
            right = sum(is_right(walk, port) for walk in walks)
    print(f"{right} of {len(walks)} walks are right")
    sys.exit(right < len(walks))


if __name__ == "__main__":
    main()
