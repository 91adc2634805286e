"""From labelled windows to fault rules: Zhao's scalable genetic algorithm, one label at a time."""

import numpy as np

from rulesift_miner.anomaly import covering, paper
from rulesift_miner.anomaly.domain import Domain, samples
from rulesift_miner.anomaly.fitness import Floats, compre
from rulesift_miner.anomaly.shard import Rule, Shard
from rulesift_miner.anomaly.strata import Counts, by_window
from rulesift_miner.world import World
from rulesift_rules.anomaly import AnomalyRule, FaultEvidence
from rulesift_rules.job import Job, Windows

_METHODS = {"default": (covering.cover, covering.SLACK), "paper": (paper.best_of_shards, 0.0)}
_EVIDENCE_DIGITS = 6


def mine_faults(windows: Windows | None, job: Job, world: World) -> list[AnomalyRule]:
    """Every rank calls this and gets the same rules. Only rank 0 has the windows."""
    labels = world.broadcast(windows.labels if windows else [])
    if len(labels) < 2:
        return []
    search, slack = _METHODS[job.method]
    shard = Shard.scatter(windows, world)
    known = {feature: shard.count(~np.isnan(column)) for feature, column in shard.columns.items()}
    mined = []
    for label, name in enumerate(labels[1:], start=1):
        world.progress(f"searching for {name} rules ({label} of {len(labels) - 1})")
        sampled = world.broadcast(samples(windows, label) if windows else None)
        if usable := {f: sample for f, sample in sampled.items() if _comparable(shard, label, known[f])}:
            # Seeded by name, so that a new label leaves the draws of the others alone.
            rng = np.random.default_rng([job.seed, *name.encode()])
            domain = Domain(shard, label, usable, slack)
            rules, gain = search(domain, rng), domain.overall_gain()
            mined += [AnomalyRule.mined(name, sorted(rule), _evidence(domain, rule, gain)) for rule in rules]
            del domain  # its bitmaps are as large as the rows, so two must not be held at once
    return mined


def _comparable(shard: Shard, label: int, known: Counts) -> bool:
    """A feature that is known mostly during a fault would name it merely by being there."""
    faulty = np.array([stratum.label == label for stratum in shard.strata])
    others = sum(stratum.rows for stratum in shard.strata if stratum.label != label)
    return bool(known[~faulty].sum() >= min(known[faulty].sum(), others / 2))


def _evidence(domain: Domain, rule: Rule, gain: Floats) -> FaultEvidence:
    shard = domain.shard
    matched, rows = shard.count(shard.matching(rule)), shard.count(shard.real)
    confusion = by_window(shard.strata, domain.label).confusion(matched, rows)
    used = np.isin(list(domain.samples), [condition.feature for condition in rule])
    return FaultEvidence(
        sensitivity=round(float(confusion.sensitivity), _EVIDENCE_DIGITS),
        specificity=round(float(confusion.specificity), _EVIDENCE_DIGITS),
        precision=round(float(confusion.precision), _EVIDENCE_DIGITS),
        compre=round(float(compre(gain, used)), _EVIDENCE_DIGITS),
    )
