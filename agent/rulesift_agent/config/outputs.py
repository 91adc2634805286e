"""The `outputs` and `metrics` sections."""

from pathlib import Path

from msgspec import Struct

from rulesift_agent.config.values import Listen


class Outputs(Struct, frozen=True, kw_only=True):
    file: Path | None = None  # None is kept.jsonl in the state folder


class Metrics(Struct, frozen=True, kw_only=True):
    listen: Listen = ("127.0.0.1", 19161)
