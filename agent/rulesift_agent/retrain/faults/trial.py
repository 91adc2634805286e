"""Runs rules over the history with the live matcher, to see what they would have done."""

from collections import Counter
from collections.abc import Collection
from itertools import chain

from rulesift_agent.core.counters.incidents import Tracker, matching
from rulesift_agent.core.results import Incident
from rulesift_agent.retrain.faults.split import Split
from rulesift_rules.anomaly import AnomalyRule

Team = tuple[AnomalyRule, ...]
"""Rules of one label, run together and apart from all others."""
Pair = tuple[AnomalyRule, AnomalyRule]


def find_incidents(split: Split, teams: Collection[Team]) -> dict[Team, list[Incident]]:
    trackers = {team: Tracker(split.window) for team in teams}
    found: dict[Team, dict[int, Incident]] = {team: {} for team in teams}
    for sheets in split.sheets(chain(*teams)) if teams else ():
        for team, tracker in trackers.items():
            found[team] |= {incident.id: incident for incident in tracker.track(team, sheets)}
            tracker.expire(sheets[0].span.end, [team[0].label])
    return {team: list(incidents.values()) for team, incidents in found.items()}


def likeness(split: Split, pairs: Collection[Pair]) -> dict[Pair, float]:
    """Of the windows that either rule of a pair matches, the share that both do."""
    both: Counter[Pair] = Counter()
    either: Counter[Pair] = Counter()
    for sheets in split.sheets(chain(*pairs)) if pairs else ():
        for sheet in sheets:
            for pair in pairs:
                one, other = (matching(rule, sheet) for rule in pair)
                both[pair] += int((one & other).sum())
                either[pair] += int((one | other).sum())
    return {pair: both[pair] / max(either[pair], 1) for pair in pairs}
