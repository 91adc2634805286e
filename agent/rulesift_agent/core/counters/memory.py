"""What is remembered of each series from one window to the next."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike, NDArray

from rulesift_agent.core.readings import Series

Plane = NDArray[np.float32]
"""Windows x series. NaN is missing."""


class Memory(Struct):
    """Named arrays whose last axis is the series. They start blank, so a forgotten series is a new one."""

    slots: dict[Series, int] = {}  # in slot order
    arrays: dict[tuple[str, str], np.ndarray] = {}

    def of(self, owner: str, name: str, *depth: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array to read and to update in place."""
        if (owner, name) not in self.arrays:
            self.arrays[owner, name] = _blank((*depth, len(self.slots)), dtype)
        return self.arrays[owner, name]

    def admit(self, series: Iterable[Series]) -> NDArray[np.intp]:
        """The slot of each series, which is a new one if it had none."""
        slots, known = self.slots, len(self.slots)
        found = np.array([slots.setdefault(one, len(slots)) for one in series], np.intp)
        if added := len(slots) - known:
            for key, array in self.arrays.items():
                self.arrays[key] = np.append(array, _blank((*array.shape[:-1], added), array.dtype), axis=-1)
        return found

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        kept = (series for series, keep in zip(self.slots, wanted, strict=True) if keep)
        self.slots = {series: slot for slot, series in enumerate(kept)}
        for key, array in self.arrays.items():
            self.arrays[key] = array.compress(wanted, axis=-1)

    def forget(self, owners: Iterable[str]) -> None:
        gone = set(owners)
        self.arrays = {key: array for key, array in self.arrays.items() if key[0] not in gone}


def _blank(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0, dtype)
