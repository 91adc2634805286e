"""Each fault rule at work: the features that it tests, against its thresholds, around one example."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rulesift_agent.core.backtest import Backtest
from rulesift_agent.core.counters.features import feature_values
from rulesift_agent.core.history import History
from rulesift_agent.core.readings import Series
from rulesift_agent.sinks.report.axis import Stretch, TimeAxis
from rulesift_agent.sinks.report.curves import Curve, curve
from rulesift_rules.anomaly import NOVEL, AnomalyRule

MAX_PLOTS = 12
CONTEXT = 500  # windows in a plot, unless its example is longer


class Example(NamedTuple):
    series: Series
    axis: TimeAxis


class Plot(NamedTuple):
    series: Series
    axis: TimeAxis
    curves: list[Curve]
    labelled: list[Stretch]
    fired: list[Stretch]


def rule_plots(rules: Sequence[AnomalyRule], result: Backtest, history: History) -> dict[str, Plot]:
    """By rule id, for the first rules that fired or should have. History is read once for each series."""
    fired, labelled = _fired_examples(result), _labelled_examples(result, history.series())
    examples = [(rule, found) for rule in rules if (found := fired.get(rule.id, labelled.get(rule.label)))]
    by_series: dict[Series, list[tuple[AnomalyRule, TimeAxis]]] = defaultdict(list)
    for rule, (series, axis) in examples[:MAX_PLOTS]:
        by_series[series].append((rule, axis))
    plots = {}
    for series, wanted in by_series.items():
        names = sorted({condition.feature for rule, _ in wanted for condition in rule.conditions})
        start, end = min(axis.start for _, axis in wanted), max(axis.end for _, axis in wanted)
        times, values = feature_values(history, series, names, start, end)
        for rule, axis in wanted:
            curves = [curve(c, times, values[c.feature], axis, result.window) for c in rule.conditions]
            plots[rule.id] = Plot(series, axis, curves, *_shading(rule, series, axis, result))
    return plots


def _fired_examples(result: Backtest) -> dict[str, Example]:
    """By rule id: its longest incident, a true one if there is any."""
    false = {incident.id for incident in result.false_incidents}
    ranked = sorted(result.incidents, key=lambda i: (i.id not in false, i.end - i.start))
    best = {incident.rule: incident for incident in ranked}
    return {rule: Example(i.series, _around(i.start, i.end, result)) for rule, i in best.items()}


def _labelled_examples(result: Backtest, known: Collection[Series]) -> dict[str, Example]:
    """By label: its last fault. A whole device is shown by a port, which has the device's features too."""
    ports = {Series(series.device): series for series in sorted(known)}
    return {
        label.label: Example(series, _around(label.start, label.end, result))
        for label in (fault.label for fault in result.faults)
        if (series := ports.get(label.series, label.series)) in known
    }


def _around(start: float, end: float, result: Backtest) -> TimeAxis:
    length = max(CONTEXT * result.window, 3 * (end - start))
    first = max(result.start, min((start + end - length) / 2, result.end - length))
    return TimeAxis(first, min(first + length, result.end))


def _shading(
    rule: AnomalyRule, series: Series, axis: TimeAxis, result: Backtest
) -> tuple[list[Stretch], list[Stretch]]:
    labelled = [
        (label.start, label.end)
        for label in (fault.label for fault in result.faults)
        if label.device == series.device
        and label.interface in ("", series.interface)
        and rule.label in (NOVEL, label.label)
    ]
    fired = [(i.start, i.end) for i in result.incidents if i.rule == rule.id and i.series == series]
    return axis.stretches(labelled), axis.stretches(fired)
