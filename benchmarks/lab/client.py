"""All the traffic that the test host gets. Each line on stdin, `LOAD SCANS`, sets two rates.

LOAD multiplies the visitors' own varying rate. SCANS is the worm's connections a second, to closed ports.
Every connection is from the client's address to the test host's, so outside the lab none can be made.
"""

import asyncio
import math
import random
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from benchmarks.lab.network import CLIENT_ADDRESS, CLOSED_PORTS, HOST_ADDRESS, WEB_PORT

VISITS = 20  # a second, on average
MAX_SCANS = 400  # a second
STEP = 0.05  # seconds


class Client:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._load, self._scans = 1.0, 0.0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            arrivals = [
                tasks.create_task(self._arrivals(tasks, self._visit_rate, self._visit)),
                tasks.create_task(self._arrivals(tasks, lambda: min(self._scans, MAX_SCANS), self._scan)),
            ]
            while line := await asyncio.to_thread(sys.stdin.readline):
                self._load, self._scans = map(float, line.split())
            for task in arrivals:
                task.cancel()

    async def _arrivals(
        self, tasks: asyncio.TaskGroup, rate: Callable[[], float], act: Callable[[], Awaitable[None]]
    ) -> None:
        """A Poisson process that does not wait for answers, as a crowd does not."""
        due = self._random.expovariate(1)
        while True:
            await asyncio.sleep(STEP)
            due -= rate() * STEP
            while due <= 0:
                tasks.create_task(_attempt(act))
                due += self._random.expovariate(1)

    def _visit_rate(self) -> float:
        angle = math.tau * time.monotonic()
        return self._load * VISITS * (1 + 0.35 * math.sin(angle / 410) + 0.2 * math.sin(angle / 67))

    async def _visit(self) -> None:
        reader, writer = await _connect(WEB_PORT)
        try:
            path = f"/{self._random.randrange(100)}/{self._random.choice((10, 25, 50, 100))}"
            writer.write(f"GET {path} HTTP/1.0\r\nHost: {HOST_ADDRESS}\r\n\r\n".encode())
            await reader.read()
        finally:
            writer.close()

    async def _scan(self) -> None:
        _, writer = await _connect(self._random.choice(CLOSED_PORTS))
        writer.close()


async def _connect(port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    return await asyncio.open_connection(HOST_ADDRESS, port, local_addr=(CLIENT_ADDRESS, 0))


async def _attempt(act: Callable[[], Awaitable[None]]) -> None:
    with suppress(OSError):
        await asyncio.wait_for(act(), 5)


if __name__ == "__main__":
    asyncio.run(Client(int(sys.argv[1])).run())
