"""Gives each alarm its verdict. A suppression hides an alarm only if every guard agrees.

Hours, days and lifetimes run on the pipeline's clock, never on an alarm's own time, which its sender
controls. The state is one small account for each active suppression, whatever the alarms do.
"""

import math
from collections.abc import Callable, Sequence, Set
from typing import Self

from msgspec import Struct

from rulesift_agent.core.packing import pack, unpack
from rulesift_agent.core.records import SuppressionMode
from rulesift_agent.core.results import Verdict
from rulesift_rules.alarm import UNREADABLE, Alarm
from rulesift_rules.extents import size
from rulesift_rules.index import MatchIndex
from rulesift_rules.ruleset import RuleSet
from rulesift_rules.suppression import LIFETIME, Suppression
from rulesift_rules.taxonomy import Taxonomy
from rulesift_rules.times import DAY, HOUR

_OFF = Verdict("off")
_UNMATCHED = Verdict("unmatched")


class _Account(Struct, array_like=True):
    since: float  # when its lifetime began
    renewed: str | None
    hour: float = -math.inf
    this_hour: int = 0
    reminded_on: float = -math.inf
    held_back: int = 0  # since the last reminder

    def expired(self, now: float) -> bool:
        # Either way round, so that one activated under a clock that ran ahead does not outlive its term.
        return abs(now - self.since) >= LIFETIME

    def charge(self, rule: Suppression, now: float) -> Verdict:
        hour, day = now // HOUR, now // DAY
        if not 0 <= self.hour - hour <= 1:  # a small step back earns no fresh allowance
            self.hour, self.this_hour = hour, 0
        self.this_hour += 1
        if day != self.reminded_on:
            held_back, self.held_back, self.reminded_on = self.held_back, 0, day
            return Verdict("reminder", rule.id, held_back)
        if rule.max_per_hour is not None and self.this_hour > rule.max_per_hour:
            return Verdict("ceiling", rule.id, self.this_hour)
        self.held_back += 1
        return Verdict("noise", rule.id)


class Sieve:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        self._index_rules(RuleSet())

    def use(self, rules: RuleSet, now: float) -> None:
        """A suppression that stays active keeps its counts, and its lifetime unless it was renewed."""
        before, self._accounts = self._accounts, {}
        for rule in rules.suppressions:
            if rule.state == "active":
                account = self._accounts[rule.id] = before.get(rule.id, _Account(now, rule.renewed))
                if account.renewed != rule.renewed:
                    account.since, account.renewed = now, rule.renewed
        self._index_rules(rules)

    def judge(
        self, alarms: Sequence[Alarm], now: float, mode: SuppressionMode, faulty_hosts: Set[str]
    ) -> list[Verdict]:
        if mode == "off":
            return [_OFF] * len(alarms)
        find = self._index.find
        return [
            self._verdict(alarm, found, now, mode, faulty_hosts)
            if (found := find(alarm)) & self._suppressions and alarm.engine != UNREADABLE
            else _UNMATCHED
            for alarm in alarms
        ]

    def _verdict(
        self, alarm: Alarm, found: int, now: float, mode: SuppressionMode, faulty_hosts: Set[str]
    ) -> Verdict:
        if found > self._suppressions:  # the bits above the suppressions are the real alarms
            return Verdict("real", self._narrowest(found).id)
        needs_approval = mode == "review" or found & self._revoked
        allowed = found & (self._approved if needs_approval else self._active)
        if not allowed:
            return Verdict("unapproved", self._narrowest(found).id)
        while (account := self._accounts[(rule := self._narrowest(allowed)).id]).expired(now):
            allowed &= allowed - 1
            if not allowed:
                return Verdict("expired", rule.id)
        if faulty_hosts and not faulty_hosts.isdisjoint((alarm.src_ip, alarm.dest_ip, alarm.sensor)):
            return Verdict("incident", rule.id)
        return account.charge(rule, now)

    def _narrowest(self, found: int) -> Suppression:
        return self._rules[(found & -found).bit_length() - 1]

    def _index_rules(self, rules: RuleSet) -> None:
        # Narrowest first, so that a wide suppression's ceiling never stands in for a narrow one's.
        self._rules = sorted(rules.suppressions, key=lambda rule: _breadth(rule, rules.taxonomy))
        self._index = MatchIndex([*(rule.match for rule in self._rules), *rules.real_alarms], rules.taxonomy)
        self._suppressions = self._those(lambda rule: True)
        self._active = self._those(lambda rule: rule.state == "active")
        self._approved = self._active & self._those(lambda rule: rule.approved)
        self._revoked = self._those(lambda rule: rule.state == "revoked")

    def _those(self, chosen: Callable[[Suppression], bool]) -> int:
        return sum(1 << n for n, rule in enumerate(self._rules) if chosen(rule))

    def checkpoint(self) -> bytes:
        return pack(self._accounts)

    @classmethod
    def restore(cls, checkpoint: bytes, rules: RuleSet) -> Self:
        sieve = cls()
        sieve._accounts = unpack(checkpoint, dict[str, _Account])
        sieve._index_rules(rules)
        return sieve


def _breadth(rule: Suppression, taxonomy: Taxonomy) -> list[float]:
    """Sorts a region before any that contains it."""
    region = rule.match.region(taxonomy)
    return [size(region[field]) if field in region else math.inf for field in taxonomy.trees]
