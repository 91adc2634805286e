"""The trees that an alarm's fields generalise along."""

from msgspec import Struct


class Taxonomy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the user adds to the built-in trees."""

    networks: dict[str, tuple[str, ...]] = {}
