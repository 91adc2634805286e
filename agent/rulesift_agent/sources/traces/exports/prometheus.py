"""The JSON of Prometheus's query API, and of `promtool query -o json`."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated

import msgspec
import polars as pl
from msgspec import Meta, Struct

from rulesift_agent.sources.formats.clock import END_OF_TIME
from rulesift_agent.sources.traces.columns import kind_and_name
from rulesift_agent.sources.traces.exports.names import Places
from rulesift_agent.sources.traces.exports.samples import SAMPLE, to_readings, without_repeats
from rulesift_agent.sources.traces.files import TraceFile
from rulesift_rules.errors import UserError

START = re.compile(
    rb'\{\s*"status"\s*:\s*"(success|error)"|\{\s*"data"\s*:\s*\{\s*"result|\[\s*\{\s*"metric"\s*:'
)

_ABOUT_THE_SCRAPE = re.compile(r"up$|scrape_|snmp_(scrape|request|packet)|.*_info$")
_Sample = tuple[Annotated[float, Meta(ge=0, lt=END_OF_TIME)], str]


class Series(Struct, gc=False):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw()  # decoded one series at a time
    value: _Sample | None = None


class _Data(Struct):
    result: list[Series] = []


class Reply(Struct):
    data: _Data = msgspec.field(default_factory=_Data)
    error: str = ""


_decode_samples = msgspec.json.Decoder(list[_Sample]).decode


def samples_of(result: Iterable[Series], places: Places) -> pl.DataFrame:
    frames = [pl.DataFrame(schema=SAMPLE)]
    for series in result:
        name = series.metric.get("__name__", "")
        pairs = [series.value] if series.value else _decode_samples(series.values or b"[]")
        if pairs and not _ABOUT_THE_SCRAPE.match(name):
            times, values = zip(*pairs, strict=True)
            place = places.of_series(name, series.metric)
            keys = (pl.repeat(part, len(times), eager=True) for part in place)
            frames.append(pl.DataFrame([pl.Series(times), *keys, pl.Series(values)], SAMPLE))
    return pl.concat(frames)


def _target(series: Series) -> str:
    return series.metric.get("instance", "")


def read_prometheus(file: TraceFile) -> Iterator[pl.DataFrame]:
    """One reply, or several one after another. Samples are unpacked a target at a time."""
    places = Places(file.title)
    try:
        for reply in msgspec.json.Decoder(Reply | list[Series]).decode_lines(file.document()):
            if isinstance(reply, Reply) and reply.error:
                raise UserError(f"{file.path}: it holds no series, but Prometheus's error: {reply.error}")
            result = reply.data.result if isinstance(reply, Reply) else reply
            if any("__name__" not in series.metric for series in result):
                name = kind_and_name(places.of_series("", {}).column)[1]
                file.note(f"its series have no name, so they are read as rates of {name}, after the file")
            for _, of_target in groupby(sorted(result, key=_target), _target):
                yield without_repeats(to_readings(samples_of(of_target, places), str(file.path)), file)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file.path}: not a whole reply to a Prometheus query for series: {error}") from None
