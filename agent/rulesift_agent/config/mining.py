"""The `mining` and `suppression` sections."""

from typing import Annotated

from msgspec import Meta, Struct

from rulesift_agent.config.values import Count, Duration, Size
from rulesift_agent.core.records import SuppressionMode
from rulesift_rules.job import Method
from rulesift_rules.taxonomy import Taxonomy
from rulesift_rules.times import HOUR


class Mining(Struct, frozen=True, kw_only=True):
    every: Duration = 6.0 * HOUR
    ranks: Count = 1
    seed: Annotated[int, Meta(ge=0)] = 0
    method: Method = "default"
    memory: Size = 1_000_000_000  # for training rows; a longer history is sampled
    timeout: Duration = 1.0 * HOUR
    hosts: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()  # in place of the bundled mpiexec; `{ranks}` and `{hosts}` are filled in
    library: str | None = None  # a site's libmpi, in place of the bundled one


class Suppressing(Struct, frozen=True, kw_only=True):
    mode: SuppressionMode = "auto"
    taxonomy: Taxonomy = Taxonomy()
