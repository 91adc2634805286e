"""The detector's state as bytes. Nearly all of it is arrays of floats, which are compressed one by one."""

from typing import Any

import msgspec
import numpy as np
import zstandard


def save(state: object) -> bytes:
    compress = zstandard.ZstdCompressor(level=1).compress

    def encode(array: np.ndarray) -> tuple[str, tuple[int, ...], list[bytes]]:
        # Neighbouring numbers share their high bytes, which shows only once those lie side by side.
        items = array.ravel().view(np.uint8).reshape(-1, array.itemsize)
        return array.dtype.str, array.shape, [compress(plane.tobytes()) for plane in items.T]

    return msgspec.msgpack.encode(state, enc_hook=encode)


def load(data: bytes, kind: Any) -> Any:
    def decode(_kind: type, packed: Any) -> Any:
        dtype, shape, planes = packed
        items = np.stack([np.frombuffer(zstandard.decompress(plane), np.uint8) for plane in planes], axis=1)
        return items.view(dtype).reshape(shape)

    return msgspec.msgpack.decode(data, type=kind, dec_hook=decode)
