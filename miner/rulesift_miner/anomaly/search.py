"""From labelled windows to fault rules."""

import numpy as np

from rulesift_miner.anomaly.covering import cover, gains
from rulesift_miner.anomaly.domain import Domain, examples_of
from rulesift_miner.anomaly.fitness import compre
from rulesift_miner.anomaly.shard import Shard
from rulesift_miner.world import World
from rulesift_rules.anomaly import AnomalyRule, FaultEvidence
from rulesift_rules.job import Job, Windows


def mine_faults(windows: Windows | None, job: Job, world: World) -> list[AnomalyRule]:
    """Every rank calls this and gets the same rules. Only rank 0 has the windows."""
    if world.broadcast(windows is None):
        return []
    shard = Shard.scatter(windows, world)
    found = []
    for label, name in enumerate(shard.labels[1:], start=1):
        domain = Domain(shard, world.broadcast(windows and examples_of(windows, label)))
        if not domain.features:
            continue
        gain = gains(domain, label, shard.matching(()))
        for rule in cover(domain, label, np.random.default_rng([job.seed, label])):
            c = shard.confusion(label, shard.count(shard.matching(rule)), shard.count(shard.matching(())))
            used = np.isin(domain.features, [condition.feature for condition in rule])
            evidence = FaultEvidence(
                sensitivity=float(c.sensitivity),
                specificity=float(c.specificity),
                precision=float(c.precision),
                compre=float(compre(gain, used)),
            )
            found.append(AnomalyRule.mined(name, rule, evidence))
    return found
