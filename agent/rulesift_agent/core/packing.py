"""MessagePack for records and checkpoints, with numpy arrays inside."""

from functools import cache
from typing import Any

import msgspec
import numpy as np


def _pack_array(value: object) -> tuple[str, tuple[int, ...], bytes]:
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"cannot pack {type(value)}")
    return value.dtype.str, value.shape, value.tobytes()


def _unpack_array(_kind: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_unpack_array)


pack = msgspec.msgpack.Encoder(enc_hook=_pack_array).encode


def unpack(data: bytes, kind: Any) -> Any:
    return _decoder(kind).decode(data)
