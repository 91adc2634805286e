"""Plain values to judge and to draw."""

from rulesift_agent.core.records import Alarms
from rulesift_agent.core.results import Incident, Judged
from rulesift_agent.core.tally import Tally


def incident(number, start, end, device="sw1", interface="eth0", label="port_shut", rule="shut"):
    place = {"device": device, "interface": interface}
    return Incident(
        id=number, start=start, end=end, open=False, label=label, rule=rule, when=(), values={}, **place
    )


def tally_of(*batches):
    """Each batch is a list of (alarm, verdict)."""
    tally = Tally()
    for batch in batches:
        alarms, verdicts = [alarm for alarm, _ in batch], [verdict for _, verdict in batch]
        tally.add(Judged(Alarms("trace", alarms), verdicts, 1, 0, 1))
    return tally
