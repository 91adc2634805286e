"""From labelled windows to fault rules: Zhao's scalable genetic algorithm, one label at a time."""

import numpy as np

from rulesift_miner.anomaly.covering import cover
from rulesift_miner.anomaly.domain import Domain, Sample, comparable, samples
from rulesift_miner.anomaly.fitness import compre
from rulesift_miner.anomaly.paper import best_of_shards
from rulesift_miner.anomaly.shard import Shard
from rulesift_miner.anomaly.strata import by_window
from rulesift_miner.world import World
from rulesift_rules.anomaly import AnomalyRule, FaultEvidence
from rulesift_rules.job import Job, Windows

_METHODS = {"default": cover, "paper": best_of_shards}
_EVIDENCE_DIGITS = 6


def mine_faults(windows: Windows | None, job: Job, world: World) -> list[AnomalyRule]:
    """Every rank calls this and gets the same rules. Only rank 0 has the windows."""
    labels = world.broadcast(windows.labels if windows else [])
    if len(labels) < 2:
        return []
    shard = Shard.scatter(windows, world)
    rules = []
    for label, name in enumerate(labels[1:], start=1):
        world.progress(f"searching for {name} rules ({label} of {len(labels) - 1})")
        rules += _mine_label(
            shard, world.broadcast(samples(windows, label) if windows else None), label, name, job
        )
    return rules


def _mine_label(
    shard: Shard, sampled: dict[str, Sample], label: int, name: str, job: Job
) -> list[AnomalyRule]:
    weights = by_window(shard.strata, label)
    sampled = {feature: sample for feature, sample in sampled.items() if comparable(shard, feature, weights)}
    if not sampled:
        return []
    domain = Domain(shard, sampled)
    # Seeded by name, so that a new label leaves the draws of the others alone.
    rules = _METHODS[job.method](domain, label, np.random.default_rng([job.seed, *name.encode()]))

    gain, rows = domain.gain(weights, shard.real), shard.count(shard.real)
    mined = []
    for rule in rules:
        confusion = weights.confusion(shard.count(shard.matching(rule)), rows)
        used = np.isin(list(sampled), [condition.feature for condition in rule])
        evidence = FaultEvidence(
            sensitivity=round(float(confusion.sensitivity), _EVIDENCE_DIGITS),
            specificity=round(float(confusion.specificity), _EVIDENCE_DIGITS),
            precision=round(float(confusion.precision), _EVIDENCE_DIGITS),
            compre=round(float(compre(gain, used)), _EVIDENCE_DIGITS),
        )
        mined.append(AnomalyRule.mined(name, sorted(rule), evidence))
    return mined
