"""The `snmp` section."""

from msgspec import Struct

from rulesift_agent.config.values import Duration, Port, Secret


class Target(Struct, frozen=True, kw_only=True):
    host: str
    port: Port = 161
    community: Secret | None = None


class Snmp(Struct, frozen=True, kw_only=True):
    interval: Duration = 30.0
    targets: tuple[Target, ...] = ()
    export_counters: bool = True
