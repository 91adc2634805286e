"""From a target's host to the address that is polled."""

import asyncio
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from rulesift_agent.sources.snmp.session import Address, PollError
from rulesift_rules.times import MINUTE

_MAX_AGE = 5 * MINUTE

# Look-ups block, and must not take up the threads that the rest of the daemon shares.
_LOOKUPS = ThreadPoolExecutor(16, "snmp-dns")


class Resolver:
    """Once a name has resolved, no poll waits for DNS again, and none fails because DNS does."""

    def __init__(self, host: str, port: int) -> None:
        self.addresses: list[Address] = []
        self._host, self._port = host, port
        self._choice = 0
        self._lookup: Future[None] | None = None
        self._expires = 0.0
        with suppress(PollError):
            self._look_up(socket.AI_NUMERICHOST)
            self._expires = float("inf")

    async def address(self) -> Address:
        if time.monotonic() >= self._expires and (not self._lookup or self._lookup.done()):
            self._lookup = _LOOKUPS.submit(self._look_up)
        if self._lookup and not self.addresses:
            await asyncio.wrap_future(self._lookup)
        addresses = self.addresses
        return addresses[self._choice % len(addresses)]

    def doubt(self) -> None:
        """After a failed poll: the agent may listen on the name's next address."""
        self._choice += 1

    def _look_up(self, flags: int = 0) -> None:
        try:
            found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM, flags=flags)
        except (socket.gaierror, UnicodeError):
            raise PollError(f"cannot resolve the name {self._host}") from None
        # Sorted, so that round-robin DNS cannot mix the counters of two hosts. IPv4 comes first.
        self.addresses = sorted({Address(family, address) for family, _, _, _, address in found})
        self._expires = time.monotonic() + _MAX_AGE
