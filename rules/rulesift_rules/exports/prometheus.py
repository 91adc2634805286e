"""Fault rules as a Prometheus rule file: recording rules for the features, then an alert for each rule."""

import json
import re

import yaml

from rulesift_rules.anomaly import AnomalyRule
from rulesift_rules.exports.promql import InexpressibleError, Translator, duration
from rulesift_rules.features import of_port
from rulesift_rules.matching import HOLD_WINDOWS, by_precedence
from rulesift_rules.ruleset import RuleSet
from rulesift_rules.text import printable


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def export_prometheus(rules: RuleSet, window: float) -> tuple[str, dict[str, str]]:
    """The file, and why each other fault rule was left out."""
    left_out = {rule.id: f"it is {rule.state}" for rule in rules.anomaly_rules if rule.state != "active"}
    records: dict[str, str] = {}
    exported: list[AnomalyRule] = []
    alerts = []
    for rule in by_precedence(rules.anomaly_rules):
        translator = Translator(window)
        try:
            expression = translator.rule(rule.conditions)
        except InexpressibleError as error:
            left_out[rule.id] = printable(str(error))
            continue
        records |= translator.records
        rivals = [other for other in exported if other.label != rule.label]
        alerts.append(_alert(rule, expression + _yielding(rivals), window))
        exported.append(rule)
    steps = [*({"record": name, "expr": expression} for name, expression in records.items()), *alerts]
    groups = [{"name": "rulesift", "interval": duration(window), "rules": steps}]
    header = f"# From rulesift, for snmp_exporter scraped every {duration(window)}. Needs Prometheus 2.42.\n"
    text = yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=200)
    return header + text, left_out


def _alert(rule: AnomalyRule, expression: str, window: float) -> dict[str, object]:
    on_port = any(of_port(condition.feature) for condition in rule.conditions)
    place = "{{ $labels.instance }}" + " {{ or $labels.ifName $labels.ifDescr $labels.ifIndex }}" * on_port
    return {
        "alert": "Rulesift" + "".join(word.capitalize() for word in re.findall("[A-Za-z0-9]+", rule.label)),
        "expr": expression,
        "keep_firing_for": duration(HOLD_WINDOWS * window),
        "labels": {"severity": "warning", "rule": _literal(rule.id), "label": _literal(rule.label)},
        "annotations": {
            "summary": f"{_literal(rule.label)} on {place}",
            "description": _literal(rule.sentence()),
        },
    }


def _yielding(rivals: list[AnomalyRule]) -> str:
    """The most precise rule names a fault. A group runs in order, so its alert is already there."""
    if not rivals:
        return ""
    ids = "|".join(re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", printable(rule.id)) for rule in rivals)
    selector = f'alertname=~"Rulesift.*", rule=~{json.dumps(ids, ensure_ascii=False)}'
    return f"\nunless on (instance, ifIndex) ALERTS{{{selector}}}"


def _literal(text: str) -> str:
    """Labels and annotations are Go templates."""
    return printable(text).replace("{{", '{{ "{{" }}')
