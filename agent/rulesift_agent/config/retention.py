"""The `retention` section."""

from msgspec import Struct

from rulesift_agent.config.values import Duration, Size
from rulesift_rules.times import DAY


class Retention(Struct, frozen=True, kw_only=True):
    age: Duration = 30.0 * DAY
    size: Size = 10_000_000_000
