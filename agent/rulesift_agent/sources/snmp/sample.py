"""One poll of one device, and its form as the pipeline's Readings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from rulesift_agent.core.counters.mib import kind_of, quantity
from rulesift_agent.core.readings import Column, Kind, Readings, Series
from rulesift_agent.sources.snmp.codec import COUNTER32, Value
from rulesift_agent.sources.snmp.ports import Port
from rulesift_agent.sources.snmp.walker import SCALAR, Row


@dataclass
class Sample:
    times: dict[Row, float]  # the device's own row is SCALAR
    ports: dict[Row, Port] = field(default_factory=dict)
    values: dict[str, dict[Row, float]] = field(default_factory=dict)  # counters are whole, and exact
    kinds: dict[str, Kind] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # why it is partial

    def add(self, name: str, cells: Mapping[Row, Value | float], tag: int = 0) -> None:
        """Takes the cells that make sense for this variable. The others stay unknown."""
        kind = kind_of(name)
        numbers: dict[Row, float]
        if kind == "gauge":
            numbers = {row: number for row, cell in cells.items() if (number := _gauge(cell)) is not None}
        else:
            numbers = {row: cell for row, cell in cells.items() if isinstance(cell, int) and cell >= 0}
        if numbers:
            self.values[name] = numbers
            self.kinds[name] = "counter32" if name.endswith("_total") and tag == COUNTER32 else kind

    def readings(self, device: str) -> Readings:
        rows = [SCALAR, *self.ports]
        place = {row: number for number, row in enumerate(rows)}
        columns = {}
        for name, cells in self.values.items():
            kind = self.kinds[name]
            values = np.zeros(len(rows), np.float64 if kind == "gauge" else np.uint64)
            known = np.zeros(len(rows), bool)
            places = np.array([place[row] for row in cells])
            values[places], known[places] = np.fromiter(cells.values(), values.dtype), True
            columns[name] = Column(kind, values, known)
        series = [Series(device), *(Series(device, port.name) for port in self.ports.values())]
        times = np.array([self.times[row] for row in rows])
        return Readings(series, np.arange(len(rows), dtype=np.int32), times, columns)

    def summary(self) -> dict[str, Any]:
        """Plain values, with both widths of a counter under the 32-bit name."""
        scalars = {name: cells[SCALAR] for name, cells in self.values.items() if SCALAR in cells}
        return {
            "interfaces": [self._port_summary(*entry) for entry in self.ports.items()],
            "scalars": scalars,
        }

    def _port_summary(self, row: Row, port: Port) -> dict[str, Any]:
        gauges = {name: cells[row] for name, cells in self.values.items() if row in cells}
        counters = {name: gauges.pop(name) for name in list(gauges) if self.kinds[name] != "gauge"}
        return {
            **structs.asdict(port),
            "status": gauges.get("ifOperStatus"),
            "counters": {quantity(name): value for name, value in counters.items()},
            "bits": {quantity(name): 32 if self.kinds[name] == "counter32" else 64 for name in counters},
            "gauges": gauges,
        }


def _gauge(cell: Value | float) -> float | None:
    """Some agents give a number as text, as net-snmp does its load averages."""
    if not isinstance(cell, bytes):
        return cell
    try:
        number = float(cell.rstrip(b"\0"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
