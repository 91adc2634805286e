"""How polling is going, as Prometheus metrics."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

_TRAFFIC = {
    "requests": "SNMP requests sent, with retries.",
    "timeouts": "SNMP requests that got no answer in time.",
    "varbinds": "Values received in SNMP replies.",
    "malformed": "Datagrams dropped as truncated, malformed or not authentic.",
}


class PollMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        # By device. It is replaced whole, as a scrape may be reading it.
        self.labels: Mapping[str, Mapping[str, str]] = {}
        self.up = Gauge(
            "rulesift_target_up", "Whether the last poll got an answer.", ["device"], registry=registry
        )
        self.polls = Counter(
            "rulesift_polls",
            "Polls by result: ok, partial (some values are missing), failed, or missed (never started).",
            ["result"],
            registry=registry,
        )
        for result in ("ok", "partial", "failed", "missed"):
            self.polls.labels(result)
        self.duration = Histogram(
            "rulesift_poll_duration_seconds",
            "Time taken by the polls that got an answer.",
            buckets=(0.025, 0.1, 0.25, 1, 2.5, 5, 10, 25, 60),
            registry=registry,
        )
        self.broken_files = Gauge(
            "rulesift_target_files_broken",
            "file_sd files that cannot be read, and whose last good targets are still polled.",
            registry=registry,
        )
        self._traffic = {
            name: Counter(f"rulesift_snmp_{name}", text, registry=registry) for name, text in _TRAFFIC.items()
        }
        registry.register(self)

    def count(self, traffic: Tally[str]) -> None:
        for name, count in traffic.items():
            self._traffic[name].inc(count)

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily(
            "rulesift_target_info", "Always 1. Carries each target's labels, to join on."
        )
        for device, labels in self.labels.items():
            info.add_sample(info.name, {**labels, "device": device}, 1)
        yield info
