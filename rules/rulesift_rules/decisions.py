"""What a person can decide about a rule set. Each decision gives a new rule set."""

from typing import Literal

from msgspec import Struct, structs

from rulesift_rules.errors import UserError
from rulesift_rules.ruleset import R, Rule, RuleSet
from rulesift_rules.suppression import Match, Suppression
from rulesift_rules.text import did_you_mean


def find(rules: RuleSet, name: str) -> Rule:
    """The rule with this id. A prefix would do for reading, but a decision must not hit the wrong rule."""
    by_id = {rule.id: rule for rule in rules.rules}
    if name not in by_id:
        hint = did_you_mean(name, by_id) or "`rulesift rules list` shows them"
        raise UserError(f"no rule has the id {name}; {hint}")
    return by_id[name]


def approve(rules: RuleSet, name: str, who: str, when: str) -> RuleSet:
    rule = structs.replace(find(rules, name), state="active")
    if isinstance(rule, Suppression):
        rule = structs.replace(rule, approved_by=who, renewed=when)
    return _with(rules, rule)


def revoke(rules: RuleSet, name: str) -> RuleSet:
    rule = structs.replace(find(rules, name), state="revoked")
    if isinstance(rule, Suppression):
        rule = structs.replace(rule, approved_by=None)
    return _with(rules, rule)


def mark_real(rules: RuleSet, match: Match) -> RuleSet:
    return structs.replace(rules, real_alarms=tuple(dict.fromkeys([*rules.real_alarms, match])))


def unmark_real(rules: RuleSet, match: Match) -> RuleSet:
    return structs.replace(rules, real_alarms=tuple(other for other in rules.real_alarms if other != match))


def roll_back(rules: RuleSet, earlier: RuleSet) -> RuleSet:
    """The earlier rules, but what was revoked or marked as real since stays so: undoing must hide nothing."""
    restored = structs.replace(earlier, taxonomy=rules.taxonomy, real_alarms=rules.real_alarms)
    for rule in rules.rules:
        if rule.state == "revoked":
            restored = _with(restored, rule)
    return restored


def _with(rules: RuleSet, rule: Rule) -> RuleSet:
    if isinstance(rule, Suppression):
        return structs.replace(rules, suppressions=_put(rules.suppressions, rule))
    return structs.replace(rules, anomaly_rules=_put(rules.anomaly_rules, rule))


def _put(rules: tuple[R, ...], rule: R) -> tuple[R, ...]:
    return tuple(({other.id: other for other in rules} | {rule.id: rule}).values())


class Difference(Struct, frozen=True):
    change: Literal["added", "removed", "changed"]
    id: str
    before: str | None
    after: str | None


def differences(old: RuleSet, new: RuleSet) -> list[Difference]:
    """What would behave differently. Fresh evidence for the same rule is no difference."""
    before, after = _behaviour(old), _behaviour(new)
    return [
        Difference(
            "added" if name not in before else "removed" if name not in after else "changed",
            name,
            before.get(name),
            after.get(name),
        )
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def standing(rule: Rule) -> str:
    """The rule's state, with a person's approval told apart from the miner's."""
    approved = isinstance(rule, Suppression) and rule.state == "active" and rule.approved_by
    return "approved" if approved else rule.state


def _behaviour(rules: RuleSet) -> dict[str, str]:
    real = {f"real: {match.phrase()}": "never suppressed" for match in rules.real_alarms}
    return {rule.id: f"{standing(rule)}: {rule.sentence()}" for rule in rules.rules} | real
