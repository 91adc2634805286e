"""Replays a state folder's journal, record for record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rulesift_agent.core.backtest import Run
from rulesift_agent.core.history import History, Label
from rulesift_agent.core.records import RulesChanged
from rulesift_agent.replay.playback import Listener, Playback
from rulesift_agent.store.state import Store
from rulesift_rules.ruleset import RuleSet


@dataclass
class JournalReplay:
    store: Store
    labels: Sequence[Label]
    since: float

    @property
    def history(self) -> History:
        return self.store.history()

    def run(self, rules: RuleSet | None, listener: Listener | None = None) -> Run:
        """With no rules, give the live results again. With rules, give what they would have."""
        with self.store.replay() as (pipeline, records):
            playback = Playback(pipeline, self.since)
            waiting = rules
            for record in records:
                if rules and isinstance(record, RulesChanged):
                    continue
                for judged in playback.step([record]):
                    if listener:
                        listener(zip(judged.alarms.items, judged.verdicts, strict=True))
                if waiting and pipeline.now > max(self.since, 0):  # a suppression's lifetime needs the clock
                    playback.use(waiting)
                    waiting = None
            return playback.result(self.history, self.labels, self.since, math.inf)
