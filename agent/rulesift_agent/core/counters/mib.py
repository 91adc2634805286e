"""What a column's name says about it."""

import re

from rulesift_agent.core.readings import Kind
from rulesift_rules.variables import COUNTERS_32, COUNTERS_64, GAUGES, SPELLING, one_width

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(COUNTERS_32, "counter32"),
    **dict.fromkeys(COUNTERS_64, "counter"),
    **dict.fromkeys(GAUGES, "gauge"),
}


def canonical(name: str) -> str:
    """The MIB's spelling of a name in any letter case. Any other name is unchanged."""
    return SPELLING.get(name.lower(), name)


def is_mib(name: str) -> bool:
    return name.lower() in SPELLING


def kind_of(name: str) -> Kind:
    return _KINDS.get(canonical(name), "counter" if name.lower().endswith("_total") else "gauge")


def least_change(quantity: str) -> float:
    """By how much a count must change in a window to mean anything: a few stray packets do not."""
    if _KINDS.get(quantity, "gauge") != "gauge":
        return 20 * (1500 if quantity.endswith("Octets") else 1)
    return 1e-9


def quantity(column: str) -> str:
    """What conditions call a column. Its name may hold none of a condition's operators."""
    return one_width(re.sub(r"[<>=!]+", "_", " ".join(column.split()))) or "_"
