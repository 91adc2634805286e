"""From history and labels to training rows."""

from collections.abc import Sequence

import numpy as np

from rulesift_agent.core.counters.features import sheets
from rulesift_agent.core.history import History, Label
from rulesift_agent.retrain.faults.labels import Marks, within
from rulesift_agent.retrain.faults.sample import Sample, choose_devices
from rulesift_rules.anomaly import NORMAL, AnomalyRule
from rulesift_rules.ruleset import RuleSet
from rulesift_rules.starter import STARTER_RULES


class FaultStudy:
    def __init__(
        self, history: History, labels: Sequence[Label], running: RuleSet | None, memory: int
    ) -> None:
        self._running = running
        spans = history.series()
        labels = within(labels, spans)
        names = [NORMAL, *sorted({label.label for label in labels} - {NORMAL})]
        sample, marks = Sample(names, memory), Marks(labels, history.window)
        if len(names) > 1:
            for pair in sheets(history, choose_devices(spans, labels, history.window, memory)):
                for sheet in pair:
                    label = np.zeros(sheet.time.shape, np.int16)
                    for one, rows, slots in marks.on(sheet):
                        label[rows, slots] = names.index(one.label)
                    label[np.isnan(sheet.time)] = -1
                    sample.add(sheet, label, np.zeros(label.shape, bool))
        self.windows = sample.windows(history.window)

    def adopt(self, mined: Sequence[AnomalyRule]) -> tuple[tuple[AnomalyRule, ...], list[str]]:
        kept = self._running.anomaly_rules if self._running else STARTER_RULES
        return (*mined, *(r for r in kept if r.origin != "mined")), []
