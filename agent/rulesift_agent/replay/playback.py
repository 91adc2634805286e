"""What replaying a trace and replaying a journal have in common."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from rulesift_agent.core.backtest import Backtest, Run, backtest
from rulesift_agent.core.history import History, Label
from rulesift_agent.core.pipeline import Pipeline
from rulesift_agent.core.records import Record, RulesChanged
from rulesift_agent.core.results import Incident, Judged, Verdict
from rulesift_agent.core.tally import Tally
from rulesift_rules.alarm import Alarm
from rulesift_rules.ruleset import RuleSet

Listener = Callable[[Iterable[tuple[Alarm, Verdict]]], object]


class Player(Protocol):
    @property
    def history(self) -> History: ...

    def run(self, rules: RuleSet | None, listener: Listener | None = None) -> Run:
        """Apply `rules`, or with none do as the daemon would. The listener hears verdicts in input order."""


class Playback:
    """A pipeline that keeps what a backtest needs of its results from `since` on."""

    def __init__(self, pipeline: Pipeline, since: float) -> None:
        self._pipeline = pipeline
        self._since = since
        self._tally = Tally()
        self._incidents: dict[int, Incident] = {}

    @property
    def rules(self) -> RuleSet:
        return self._pipeline.running.rules

    def use(self, rules: RuleSet) -> None:
        self.step([RulesChanged(self._pipeline.running.version + 1, rules)])

    def step(self, records: Iterable[Record]) -> list[Judged]:
        outcome = self._pipeline.step(records)
        self._incidents.update((incident.id, incident) for incident in outcome.incidents)
        counted = [judged for judged in outcome.judged if judged.time >= self._since]
        for judged in counted:
            self._tally.add(judged)
        return counted

    def result(self, history: History, labels: Sequence[Label], start: float, end: float) -> Run:
        seen = [*self._incidents.values(), *self._pipeline.open_incidents()]
        incidents = (incident for incident in seen if incident.end > self._since)
        return Run(self.rules, backtest_within(start, end, incidents, labels, history), self._tally)


def backtest_within(
    start: float, end: float, incidents: Iterable[Incident], labels: Sequence[Label], history: History
) -> Backtest:
    """On the part of [start, end) for which there are counters."""
    spans = history.series().values()
    start = max(start, min((first for first, _ in spans), default=0.0))
    end = min(end, max((last + history.window for _, last in spans), default=start))
    return backtest(incidents, labels, start, max(start, end), history.window)
