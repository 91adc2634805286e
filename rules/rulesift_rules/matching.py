"""What it means for a fault rule to match, and which of several matching rules names the fault."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from rulesift_rules.anomaly import NOVEL, AnomalyRule, Condition

HOLD_WINDOWS = 3
"""An incident outlives this many windows without a match, so that it does not flap."""
LONGEST_HOLD = 12
"""One that has flickered waits longer: two more windows for each that it went without, up to this."""

_COMPARE = {"<": np.less, ">": np.greater, "==": np.equal}


def holds(condition: Condition, values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """NaN is missing, and compares false."""
    with np.errstate(over="ignore"):
        return _COMPARE[condition.operator](values, np.float32(condition.value))


def matches(rule: AnomalyRule, feature: Callable[[str], NDArray[np.float32]]) -> NDArray[np.bool_]:
    first, *others = (holds(condition, feature(condition.feature)) for condition in rule.conditions)
    for other in others:
        first &= other
    return first


def by_precedence(rules: Iterable[AnomalyRule]) -> list[AnomalyRule]:
    """The active rules, most precise first.

    An operator's rule that carries no evidence is taken at its word. Starter rules name symptoms and
    `novel` names nothing, so both yield to any rule that names a fault.
    """

    def rank(rule: AnomalyRule) -> tuple[bool, bool, float]:
        precision = rule.evidence.precision if rule.evidence else np.inf
        return rule.label == NOVEL, rule.origin == "starter", -precision

    return sorted((rule for rule in rules if rule.state == "active"), key=rank)
