"""Finds the matches that an alarm falls in, without a scan of them.

A set of matches is an integer, with bit n for match n. Each field looks up the set that allows the alarm's
value, and the answer is the AND of those sets.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter, xor
from typing import Any

from rulesift_rules.alarm import Alarm
from rulesift_rules.extents import Key
from rulesift_rules.suppression import DEFAULT_GID, Match, Region
from rulesift_rules.taxonomy import Taxonomy
from rulesift_rules.times import MINUTE
from rulesift_rules.trees import Tree

_REMEMBERED = 4096  # values of a field; a flood of new ones costs time, never memory


def _minute(alarm: Alarm) -> float:
    return alarm.time // MINUTE * MINUTE


_READERS: dict[str, Callable[[Alarm], Any]] = {
    "gid": lambda alarm: DEFAULT_GID if alarm.gid is None else alarm.gid,
    "time": _minute,
    "days": _minute,
}


class MatchIndex:
    def __init__(self, matches: Sequence[Match], taxonomy: Taxonomy) -> None:
        regions = [match.region(taxonomy) for match in matches]
        self._all = (1 << len(regions)) - 1
        self._fields = [
            (_READERS.get(field, attrgetter(field)), _lookup(field, tree, regions))
            for field, tree in taxonomy.trees.items()
            if any(field in region for region in regions)
        ]

    def find(self, alarm: Alarm) -> int:
        found = self._all
        for read, allowing in self._fields:
            found &= allowing(read(alarm))
            if not found:
                break
        return found


def _lookup(field: str, tree: Tree, regions: Sequence[Region]) -> Callable[[Any], int]:
    """Cut the field's values wherever a match starts or stops, and note which matches allow each piece."""
    unlimited = 0
    flips: dict[Key, int] = defaultdict(int)
    for n, region in enumerate(regions):
        unlimited |= (field not in region) << n
        for span in region.get(field, ()):
            for edge in span:
                flips[edge] ^= 1 << n
    edges = sorted(flips)
    pieces = list(accumulate((flips[edge] for edge in edges), xor, initial=unlimited))

    def allowing(value: Any) -> int:
        return pieces[bisect_right(edges, tree.key(value))]

    # Free text can be of any length, so it is not remembered.
    return allowing if isinstance(tree.missing, str) else lru_cache(_REMEMBERED)(allowing)
