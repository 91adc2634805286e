"""What Alertmanager is told of incidents and of kept alarms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from msgspec import Struct, structs

from rulesift_agent.core.results import Incident, Kept
from rulesift_agent.sinks.receiver import RESEND
from rulesift_rules.alarm import UNREADABLE, Alarm
from rulesift_rules.anomaly import NOVEL
from rulesift_rules.text import printable
from rulesift_rules.times import MINUTE, iso

LEASE = 5 * RESEND  # an open incident outlasts this long a silence from rulesift
LATE_LEASE = 2 * MINUTE  # for one that closed unheard; longer than a usual `group_wait`
QUIET = 15 * MINUTE  # a group resolves this long after its last alarm
MAX_GROUPS = 1000
MAX_FLOWS = 5
MAX_TEXT = 200


class Alert(Struct, rename="camel"):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: str
    ends_at: str


def _alert(labels: Mapping[str, object], notes: dict[str, str], start: float, end: float) -> Alert:
    """Alertmanager refuses a label that is not a string, and an alert that ends before it starts."""
    named = {name: _short(str(value)) for name, value in labels.items() if value not in ("", None)}
    annotations = {name: printable(note) for name, note in notes.items()}
    return Alert(named, annotations, iso(min(start, end)), iso(end))


def _short(text: str) -> str:
    return printable(text[:MAX_TEXT])


def incident_alerts(incidents: Iterable[Incident], known: Mapping[int, Incident], now: float) -> list[Alert]:
    """`known` holds, by id, the incidents that Alertmanager has seen open, as it last heard of them."""
    alerts = []
    for incident in incidents:
        heard = known.get(incident.id)
        if heard and (heard.label, heard.rule) != (incident.label, incident.rule):
            alerts.append(_incident_alert(heard, now))  # new labels make a new alert, so end the old one
            heard = None
        if incident.open:
            alerts.append(_incident_alert(incident, now + LEASE))
        elif heard:
            alerts.append(_incident_alert(incident, min(incident.end, now)))
        else:  # Alertmanager tells no one of an alert that arrives resolved.
            alerts.append(_incident_alert(incident, now + LATE_LEASE))
    return alerts


def _incident_alert(incident: Incident, end: float) -> Alert:
    labels = {
        "alertname": "RulesiftIncident",
        "severity": "warning" if incident.label == NOVEL else "critical",
        "incident": incident.id,
        "label": incident.label,
        "rule": incident.rule,
        "device": incident.device,
        "interface": incident.interface,
    }
    seen = [f"{name} = {value:.4g}" for name, value in incident.values.items()]
    seen += [f"{name} = {value:.4g}, usually {usual:.4g}" for name, (value, usual) in incident.moved.items()]
    notes = {
        "summary": f"{incident.label} on {incident.series}",
        "description": f"IF {' AND '.join(incident.when)} THEN {incident.label}",
        "values": "; ".join(seen),
    }
    if not incident.open:
        notes["ended"] = iso(incident.end)
    return _alert(labels, notes, incident.start, end)


class _Kind(NamedTuple):
    """What the alarms of a group share. No address is in it, so a scan is one alert."""

    severity: str
    signature: str
    engine: str = ""
    sid: int | None = None
    sensor: str = ""

    @classmethod
    def of(cls, alarm: Alarm) -> Self:
        if alarm.engine == UNREADABLE:  # its text could be anything, even a password
            return cls("warning", "a line that rulesift could not read", UNREADABLE)
        level = alarm.severity or 2  # unknown is not low
        severity = "critical" if level == 1 else "warning" if level == 2 else "info"
        return cls(severity, _short(alarm.signature), alarm.engine, alarm.sid, _short(alarm.sensor))


class _Group(Struct):
    start: float
    last: float
    first_id: str
    last_id: str = ""
    count: int = 0
    held_back: int = 0
    flows: tuple[str, ...] = ()

    def add(self, kept: Kept) -> None:
        self.count += 1
        self.last_id = kept.id
        self.held_back += kept.verdict.count if kept.verdict.reason == "reminder" else 0
        if len(self.flows) < MAX_FLOWS and (flow := _flow(kept.alarm)) and flow not in self.flows:
            self.flows += (flow,)

    def alert(self, kind: _Kind) -> Alert:
        notes = {
            "summary": f"{self.count} x {kind.signature or f'{kind.engine} {kind.sid}'}",
            "description": "; ".join(self.flows),
            "count": str(self.count),
            "first_id": self.first_id,
            "last_id": self.last_id,
        }
        if self.held_back:
            notes["held_back"] = str(self.held_back)
        return _alert({"alertname": "RulesiftAlarms", **kind._asdict()}, notes, self.start, self.last + QUIET)


def _flow(alarm: Alarm) -> str:
    if not (alarm.src_ip or alarm.dest_ip):
        return ""
    port = "" if alarm.dest_port is None else f" port {alarm.dest_port}"
    return _short(f"{alarm.src_ip or '?'} -> {alarm.dest_ip or '?'}{port}")


class AlarmGroups(Struct, frozen=True):
    """The groups that are firing. Past MAX_GROUPS, new kinds of alarm share one for each severity."""

    firing: dict[_Kind, _Group] = {}

    def adding(self, batch: Sequence[Kept], now: float) -> tuple["AlarmGroups", list[Alert]]:
        """The groups after this batch, and the alerts of those that it changes."""
        firing = {kind: group for kind, group in self.firing.items() if now < group.last + QUIET}
        changed: dict[_Kind, _Group] = {}
        for kept in batch:
            kind = _Kind.of(kept.alarm)
            if kind not in firing and len(firing) >= MAX_GROUPS:
                kind = _Kind(kind.severity, "other signatures")
            if kind not in changed:
                before = firing.get(kind) or _Group(now, now, kept.id)
                changed[kind] = firing[kind] = structs.replace(before, last=now)
            changed[kind].add(kept)
        return AlarmGroups(firing), [group.alert(kind) for kind, group in changed.items()]
