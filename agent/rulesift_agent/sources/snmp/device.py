"""One target: what a poll reads from it, and what is remembered from one poll to the next."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from rulesift_agent.config.snmp import Credentials, Target
from rulesift_agent.sources.snmp import mib
from rulesift_agent.sources.snmp.codec import Oid, Value, encode_oid
from rulesift_agent.sources.snmp.ports import Port, Table, Widths, list_ports, rearranged, text
from rulesift_agent.sources.snmp.resolver import Resolver
from rulesift_agent.sources.snmp.sample import Sample
from rulesift_agent.sources.snmp.session import Community, Envelope, PollError, Session
from rulesift_agent.sources.snmp.walker import SCALAR, Cells, Limits, Row, Walker
from rulesift_rules.times import HOUR, MINUTE, show_duration

_INVENTORY_AGE = 10 * MINUTE
_LIMITS_AGE = HOUR


class Device:
    def __init__(self, target: Target, credentials: Credentials, interval: float) -> None:
        self.target = target
        self.credentials = credentials
        self.interval = interval
        self.envelope = _envelope(credentials)
        self.resolver = Resolver(*target.endpoint)
        self.limits = Limits(target.max_varbinds, may_bulk=credentials.version != "1")
        self.widths = Widths()
        self.identity: dict[str, str] = {}
        self.answered_from: str | None = None  # if not from the address that was asked
        # Short enough that one poll can wait out two requests, and so learn a limit of the agent.
        self._timeout = target.timeout or min(max(interval / 8, 0.5), 2.0)
        self._inventory: dict[Row, Port] | None = None
        self._inventory_time = self._limits_time = time.monotonic()
        self._last_uptime: Value = None
        self._last_table: Table = {}

    async def poll(self, seconds: float, traffic: Counter[str]) -> Sample:
        """Whatever can be read in this time. Raises PollError if that is nothing."""
        if time.monotonic() - self._limits_time > _LIMITS_AGE:
            self._limits_time = time.monotonic()
            self.limits.relax()
        poll = _Poll(self.target)
        try:
            async with asyncio.timeout(seconds):
                address = await self.resolver.address()
                with Session(address, self.envelope, self._timeout, self.target.retries, traffic) as session:
                    walker = Walker(session, self.limits, poll.problems)
                    await walker.greet()
                    poll.answered = True
                    self.answered_from = (
                        None if session.answered_from == address.host else session.answered_from
                    )
                    await self._read(walker, poll)
        except PollError as error:
            poll.problems.append(str(error))
        except TimeoutError:
            poll.problems.append(
                f"not finished in {show_duration(seconds)}" if poll.answered else self.envelope.silence()
            )
        except OSError as error:
            poll.problems.append(f"cannot send to it: {error.strerror}")
        sample = poll.sample(self._inventory or {}, self.widths)
        if not sample.values and poll.problems:
            self.resolver.doubt()
            self.envelope.forget()
            raise PollError(poll.problems[-1])
        return sample

    async def _read(self, walker: Walker, poll: "_Poll") -> None:
        poll.times[SCALAR] = time.time()
        await walker.get(poll.scalars)
        uptime = poll.scalars[0].rows.get(SCALAR)
        if isinstance(uptime, int) and isinstance(self._last_uptime, int) and uptime < self._last_uptime:
            self._inventory = None
        self._last_uptime = uptime
        fresh = self._inventory is None or time.monotonic() - self._inventory_time > _INVENTORY_AGE
        if fresh:
            await self._read_inventory(walker)
        try:
            await walker.walk(poll.columns, poll.times)
        finally:
            table = {column.name: column.rows for column in poll.columns}
            if not fresh and rearranged(self._last_table, table):
                self._inventory = None  # no counter goes out under a name that may be another port's
            self._last_table = table
        if self._inventory is None:
            await self._read_inventory(walker)
        await walker.walk(poll.processors)
        await walker.get(poll.extras)

    async def _read_inventory(self, walker: Walker) -> None:
        identity, columns = _cells(mib.IDENTITY), _cells(mib.INVENTORY)
        await walker.get(identity)
        await walker.walk(columns)
        self.identity = {scalar.name: text(scalar.rows.get(SCALAR)) for scalar in identity}
        self._inventory = list_ports({column.name: column.rows for column in columns}, self.target)
        self._inventory_time = time.monotonic()


class _Poll:
    """The cells of one poll while they fill."""

    def __init__(self, target: Target) -> None:
        self.scalars = _cells(mib.SCALARS)
        self.columns = _cells(mib.PORTS) + _cells(_encoded(target.interface_oids))
        self.processors = _cells(mib.PROCESSORS)
        self.extras = _cells(_encoded(target.oids))
        self.times: dict[Row, float] = {}
        self.problems: list[str] = []
        self.answered = False

    def sample(self, inventory: dict[Row, Port], widths: Widths) -> Sample:
        ports = {row: port for row, port in inventory.items() if row in self.times}
        sample = Sample(self.times, ports, problems=list(dict.fromkeys(self.problems)))
        for scalar in self.scalars + self.extras:
            sample.add(scalar.name, scalar.rows, scalar.tag)
        if loads := [
            load for load in self.processors[0].rows.values() if isinstance(load, int) and load >= 0
        ]:
            sample.add("hrProcessorLoad", {SCALAR: fmean(loads)})
        if ports:
            table = widths.choose({column.name: _of(ports, column.rows) for column in self.columns})
            for column in self.columns:
                sample.add(column.name, table[column.name], column.tag)
            sample.add("ifIndex", {row: port.index for row, port in ports.items()})
            sample.add("ifSpeed", {row: port.speed for row, port in ports.items()})
        return sample


def _of(ports: dict[Row, Port], cells: dict[Row, Value]) -> dict[Row, Value]:
    return cells if cells.keys() <= ports.keys() else {row: cells[row] for row in ports if row in cells}


def _cells(oids: Mapping[str, Oid]) -> list[Cells]:
    return [Cells(name, oid) for name, oid in oids.items()]


def _encoded(oids: Mapping[str, Sequence[int]]) -> dict[str, Oid]:
    return {name: encode_oid(arcs) for name, arcs in oids.items()}


def _envelope(credentials: Credentials) -> Envelope:
    if credentials.user:
        from rulesift_agent.sources.snmp.usm import Usm  # pysnmp is loaded only where it is needed

        return Usm(credentials)
    community = credentials.community.reveal() if credentials.community else "public"
    return Community(0 if credentials.version == "1" else 1, community)
