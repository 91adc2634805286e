"""Replays recorded counters and alarms on their own clock."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from rulesift_agent.core.backtest import Run
from rulesift_agent.core.history import Label
from rulesift_agent.core.pipeline import Pipeline
from rulesift_agent.core.records import Settings
from rulesift_agent.core.results import Verdict
from rulesift_agent.replay.feed import feed
from rulesift_agent.replay.playback import Listener, Playback
from rulesift_agent.retrain.learning import Learner
from rulesift_agent.sources.traces.trace import Trace
from rulesift_rules.alarm import Alarm
from rulesift_rules.errors import UserError
from rulesift_rules.ruleset import RuleSet
from rulesift_rules.starter import STARTER_RULES
from rulesift_rules.times import iso

MAX_RETRAINS = 8  # each reads the whole past, so their number must not grow with the trace


class TraceReplay:
    """Counters before `since` only teach the usual levels, and alarms before it are left out."""

    def __init__(
        self, trace: Trace, labels: Sequence[Label], settings: Settings, learner: Learner, since: float
    ) -> None:
        if since > trace.bulk.end:
            raise UserError(f"nothing to replay: the traces end at {iso(trace.bulk.end)}, before --since")
        self.history = trace
        self._labels, self._settings, self._learner = labels, settings, learner
        self._since = since
        self._start = max(since, trace.bulk.start - trace.bulk.start % trace.window)  # of the rules' lifetime
        self._end = trace.bulk.end + trace.window
        # Alarms are judged in time order and reported in input order, so each verdict waits here as a number.
        self._numbers: dict[Verdict | None, int] = {None: 0}
        self._verdicts = np.zeros(trace.alarm_count, np.int32)

    def run(self, rules: RuleSet | None, listener: Listener | None = None) -> Run:
        playback = Playback(Pipeline(), self._since)
        playback.step([self._settings])
        waiting: RuleSet | None = rules or RuleSet(anomaly_rules=STARTER_RULES)
        retrains = [] if rules else self._schedule()
        news = False
        for records, moment in feed(self.history, [self._start, *retrains], self._since):
            for judged in playback.step(records):
                self._remember(moment.positions, judged.verdicts)
            news |= len(records) > 1  # more than a tick
            if waiting and moment.time >= self._start:
                playback.use(waiting)
                waiting = None
            if retrains and moment.time >= retrains[0]:
                if news:
                    playback.use(self._retrained(playback.rules, retrains[0]))
                retrains, news = retrains[1:], False
            self._learner.progress(f"replaying {iso(int(moment.time))}")
        if listener:
            for batch in self.judged():
                listener(batch)
        return playback.result(self.history, self._labels, self._start, self._end)

    def judged(self) -> Iterator[list[tuple[Alarm, Verdict]]]:
        """The last run's verdicts, in input order."""
        verdicts, done = list(self._numbers), 0
        for alarms in self.history.alarms():
            numbers = self._verdicts[done : done + len(alarms)].tolist()
            done += len(alarms)
            numbered = zip(alarms, numbers, strict=True)
            yield [(alarm, verdict) for alarm, n in numbered if (verdict := verdicts[n])]

    def _remember(self, positions: list[int], verdicts: list[Verdict]) -> None:
        known = self._numbers
        numbers = [known.setdefault(Verdict(v.reason, v.rule), len(known)) for v in verdicts]
        self._verdicts[positions] = numbers

    def _schedule(self) -> list[float]:
        """The last retrain comes after the trace, so that the rules shown have learned from all of it."""
        start, end = self._start, self._end
        every = max(self._learner.mining.every, (end - start) / MAX_RETRAINS)
        return [*(start + every * n for n in range(1, round((end - start) / every))), end]

    def _retrained(self, running: RuleSet, now: float) -> RuleSet:
        progress, when = self._learner.progress, iso(int(now))
        learner = self._learner._replace(progress=lambda step: progress(f"retraining at {when}: {step}"))
        return learner.learn(self.history.until(now), labels_until(self._labels, now), running, now).rules


def labels_until(labels: Sequence[Label], time: float) -> list[Label]:
    """What a person could have labelled by then."""
    return [structs.replace(label, end=min(label.end, time)) for label in labels if label.start < time]
