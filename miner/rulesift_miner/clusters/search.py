"""Mines suppressions on any number of ranks.

No cluster spans two signatures, so each signature is searched whole on one rank, with a generator seeded
by the signature. The result is then the same however the signatures are dealt.
"""

import zlib

import numpy as np
import polars as pl

from rulesift_miner.clusters import covering
from rulesift_miner.clusters.log import Log, by_signature, history_hours
from rulesift_miner.world import World
from rulesift_rules.job import Job
from rulesift_rules.suppression import Suppression, most_alarms_first

_SETUP_ROWS = 5000  # a search costs about as much as reading this many rows, however few it has


def mine_noise(alarms: pl.DataFrame | None, job: Job, world: World) -> list[Suppression]:
    """Called on every rank; only rank 0 has the alarms."""
    tables = [] if alarms is None else by_signature(alarms, keep_source_ports=job.method == "paper")
    history = world.broadcast(history_hours(tables) if tables else 0)
    if not history:
        return []
    world.progress(f"clustering the alarms of {len(tables):,} signatures")
    speeds = world.shares(1000 * world.size)
    share = world.scatter(_deal(tables, speeds) if world.rank == 0 else None)
    found = [rule for table in share for rule in _search(Log(table, job.taxonomy, history), job)]
    return most_alarms_first(rule for part in world.gather(found) for rule in part)


def _search(log: Log, job: Job) -> list[Suppression]:
    rng = np.random.default_rng([job.seed, zlib.crc32(repr(log.signature).encode())])
    if job.method == "paper":
        from rulesift_miner.clusters.paper import suppressions  # loads numba, which the default does without

        return suppressions(log, rng)
    return covering.suppressions(log, rng)


def _deal(tables: list[pl.DataFrame], speeds: list[int]) -> list[list[pl.DataFrame]]:
    """Largest first, each to the rank that would finish it soonest."""
    hands: list[list[pl.DataFrame]] = [[] for _ in speeds]
    loads = np.zeros(len(speeds))
    for table in sorted(tables, key=len, reverse=True):
        cost = _SETUP_ROWS + len(table)
        rank = int(np.argmin((loads + cost) / np.maximum(speeds, 1)))
        hands[rank].append(table)
        loads[rank] += cost
    return hands
