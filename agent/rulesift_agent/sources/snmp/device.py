"""One target: what a poll reads from it, and what is remembered from one poll to the next."""

import asyncio
import time
from collections import Counter

from rulesift_agent.config.snmp import Credentials, Target
from rulesift_agent.sources.snmp import mib
from rulesift_agent.sources.snmp.codec import Value
from rulesift_agent.sources.snmp.ports import Port, Widths, list_ports, rearranged, text
from rulesift_agent.sources.snmp.resolver import Resolver
from rulesift_agent.sources.snmp.sample import Sample
from rulesift_agent.sources.snmp.session import Community, Envelope, PollError, Session
from rulesift_agent.sources.snmp.tables import Tables, blank, by_name
from rulesift_agent.sources.snmp.walker import SCALAR, Limits, Row, Walker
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
        self._last_table = by_name([])

    async def poll(self, seconds: float, traffic: Counter[str]) -> Sample:
        """Whatever can be read in this time. Raises PollError if that is nothing."""
        if time.monotonic() - self._limits_time > _LIMITS_AGE:
            self._limits_time = time.monotonic()
            self.limits.relax()
        tables, problems = None, list[str]()
        try:
            async with asyncio.timeout(seconds):
                address = await self.resolver.address()
                with Session(address, self.envelope, self._timeout, self.target.retries, traffic) as session:
                    walker = Walker(session, self.limits, problems)
                    await walker.greet()
                    self.answered_from = session.stranger
                    tables = Tables(self.target, self.widths.any_narrow or self._inventory_due())
                    await self._read(walker, tables)
        except PollError as error:
            problems.append(str(error))
        except TimeoutError:
            unfinished = f"not finished in {show_duration(seconds)}"
            problems.append(unfinished if tables else self.envelope.silence())
        except OSError as error:
            problems.append(f"cannot send to it: {error.strerror}")
        self.limits.proven |= not problems
        sample = tables and tables.sample(self._inventory or {}, self.widths, problems)
        if sample and (sample.values or not problems):
            return sample
        self.resolver.doubt()
        self.envelope.forget()
        raise PollError(problems[-1])

    async def _read(self, walker: Walker, tables: Tables) -> None:
        """No counter goes out under a name that may now be another port's: in doubt, names are reread."""
        await walker.get(tables.scalars)
        uptime = by_name(tables.scalars)["sysUpTime"].get(SCALAR)
        if isinstance(uptime, int) and isinstance(self._last_uptime, int) and uptime < self._last_uptime:
            self._inventory = None
        self._last_uptime = uptime
        if due := self._inventory_due():
            await self._read_inventory(walker)
        try:
            await walker.walk(tables.columns, tables.times)
        finally:
            table = by_name(tables.columns)
            if not due and rearranged(self._last_table, table):
                self._inventory = None
            self._last_table = table
        if self._inventory is None:
            await self._read_inventory(walker)
        await walker.walk(tables.processors)
        await walker.get(tables.extras)

    def _inventory_due(self) -> bool:
        return self._inventory is None or time.monotonic() - self._inventory_time > _INVENTORY_AGE

    async def _read_inventory(self, walker: Walker) -> None:
        identity, columns = blank(mib.IDENTITY), blank(mib.INVENTORY)
        await walker.get(identity)
        await walker.walk(columns)
        self.identity = {scalar.name: text(scalar.rows.get(SCALAR)) for scalar in identity}
        self._inventory = list_ports(by_name(columns), self.target)
        self._inventory_time = time.monotonic()


def _envelope(credentials: Credentials) -> Envelope:
    if credentials.user:
        from rulesift_agent.sources.snmp.usm import Usm  # pysnmp is loaded only where it is needed

        return Usm(credentials)
    community = credentials.community.reveal() if credentials.community else "public"
    return Community(0 if credentials.version == "1" else 1, community)
