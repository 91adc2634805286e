"""The cells of one poll while they fill, and what is made of them afterwards."""

import time
from collections.abc import Mapping, Sequence
from statistics import fmean

from rulesift_agent.config.snmp import Polling
from rulesift_agent.sources.snmp import mib
from rulesift_agent.sources.snmp.codec import Oid, Value, encode_oid
from rulesift_agent.sources.snmp.ports import Port, Table, Widths
from rulesift_agent.sources.snmp.sample import Sample
from rulesift_agent.sources.snmp.walker import SCALAR, Cells, Row


class Tables:
    def __init__(self, polling: Polling, both_widths: bool) -> None:
        self.scalars = blank(mib.SCALARS)
        self.columns = blank(mib.PORTS if both_widths else mib.LEAN_PORTS)
        self.columns += blank(_encoded(polling.interface_oids))
        self.processors = blank(mib.PROCESSORS)
        self.extras = blank(_encoded(polling.oids))
        self.times = {SCALAR: time.time()}

    def sample(self, inventory: dict[Row, Port], widths: Widths, problems: list[str]) -> Sample:
        ports = {row: port for row, port in inventory.items() if row in self.times}
        sample = Sample(self.times, ports, problems=list(dict.fromkeys(problems)))
        for scalar in self.scalars + self.extras:
            sample.add(scalar.name, scalar.rows, scalar.tag)
        (processors,) = self.processors
        if loads := [load for load in processors.rows.values() if isinstance(load, int) and load >= 0]:
            sample.add(processors.name, {SCALAR: fmean(loads)})
        if ports:
            table = widths.choose({column.name: _of(ports, column.rows) for column in self.columns})
            for column in self.columns:
                sample.add(column.name, table[column.name], column.tag)
            sample.add("ifIndex", {row: port.index for row, port in ports.items()})
            sample.add("ifSpeed", {row: port.speed for row, port in ports.items()})
        return sample


def blank(oids: Mapping[str, Oid]) -> list[Cells]:
    return [Cells(name, oid) for name, oid in oids.items()]


def by_name(cells: list[Cells]) -> Table:
    return {each.name: each.rows for each in cells}


def _encoded(oids: Mapping[str, Sequence[int]]) -> dict[str, Oid]:
    return {name: encode_oid(arcs) for name, arcs in oids.items()}


def _of(ports: dict[Row, Port], cells: dict[Row, Value]) -> dict[Row, Value]:
    return cells if cells.keys() <= ports.keys() else {row: cells[row] for row in ports if row in cells}
