"""Runs rules over the history with the live matcher, to see what they would have done."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

import numpy as np

from rulesift_agent.core.backtest import Backtest, backtest
from rulesift_agent.core.counters.features import sheets
from rulesift_agent.core.counters.incidents import Tracker, matching
from rulesift_agent.core.history import History, Label
from rulesift_agent.core.results import Incident
from rulesift_rules.anomaly import AnomalyRule

Team = tuple[AnomalyRule, ...]
"""Rules of one label, run together and apart from all others."""


class Trial:
    def __init__(
        self,
        history: History,
        devices: Collection[str],
        teams: Iterable[Team],
        revoked: Sequence[AnomalyRule],
    ) -> None:
        self._window = history.window
        self._incidents: dict[Team, dict[int, Incident]] = defaultdict(dict)
        self._matched: Counter[frozenset[AnomalyRule]] = Counter()  # windows, by one rule and by both of two
        self._start, self._end = np.inf, -np.inf
        trackers = {team: Tracker(history.window) for team in teams if team}
        rules = {*revoked, *(rule for team in trackers for rule in team)}
        pairs = [(a, b) for a, b in combinations(rules, 2) if a.label == b.label and {a, b} & set(revoked)]
        for pair in sheets(history, devices, rules) if trackers else ():
            first, length, _ = pair[0].span
            self._start = min(self._start, first * self._window)
            self._end = max(self._end, (first + length) * self._window)
            for team, tracker in trackers.items():
                self._incidents[team] |= {incident.id: incident for incident in tracker.track(team, pair)}
                tracker.expire(first + length, [team[0].label])
            for sheet in pair:
                hits = {rule: matching(rule, sheet) for rule in set().union(*pairs)}
                self._matched.update({frozenset([rule]): int(hit.sum()) for rule, hit in hits.items()})
                self._matched.update({frozenset([a, b]): int((hits[a] & hits[b]).sum()) for a, b in pairs})

    def incidents(self, team: Team) -> list[Incident]:
        return list(self._incidents[team].values())

    def judge(self, incidents: Iterable[Incident], labels: Sequence[Label], since: float) -> Backtest:
        return backtest(incidents, labels, max(since, self._start), self._end, self._window)

    def likeness(self, rule: AnomalyRule, revoked: AnomalyRule) -> float:
        """Of the windows that either rule matched, the share that both did."""
        both = self._matched[frozenset([rule, revoked])]
        return both / max(1, self._matched[frozenset([rule])] + self._matched[frozenset([revoked])] - both)
