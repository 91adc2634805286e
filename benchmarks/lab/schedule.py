"""What happens to the test host, and when."""

import random
from collections.abc import Iterator
from typing import NamedTuple

FAULTS = ("cpu_hog", "app_stopped", "database_stopped", "worm")
HARMLESS = ("idle", "surge")

# Shortest and longest, in seconds. The hog outlasts several of snmpd's 5 s readings of the processor.
_LENGTH = dict.fromkeys(FAULTS, (16, 22)) | dict.fromkeys(HARMLESS, (12, 18)) | {"cpu_hog": (24, 30)}
_PAUSE = (22, 32)


class Event(NamedTuple):
    name: str
    seconds: float
    pause: float  # of ordinary load afterwards
    strength: float  # from 0 to 1, so that no two surges or worms are alike


def shuffled_rounds(rounds: int, seed: int) -> Iterator[Event]:
    """Each round holds each event once, so neither the time nor the event before gives a fault away."""
    rng = random.Random(seed)
    for _ in range(rounds):
        for name in rng.sample(list(_LENGTH), len(_LENGTH)):
            yield Event(name, rng.uniform(*_LENGTH[name]), rng.uniform(*_PAUSE), rng.random())
