"""Versioned codecs for stored results: JSON, Parquet or npz, never pickles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fieldcast.app.core.stored_formats import upgrade_body
from fieldcast.models.cache import Arrays

_get_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


@dataclass(frozen=True)
class Codec[T]:
    """Converts one kind of stored result to bytes in the current format, and back from any format version."""

    name: str
    """Stored beside the bytes, so it never changes."""
    encode: Callable[[T], bytes]
    decode_current: Callable[[bytes], T]

    def decode(self, body: bytes, format_version: int) -> T:
        return self.decode_current(upgrade_body(self.name, body, format_version))


def build_json_codec[T](name: str, value_type: type[T]) -> Codec[T]:
    """Unknown keys are an error, since a renamed field would otherwise silently take its default."""
    return Codec(
        name,
        lambda value: _get_adapter(value_type).dump_json(value),
        lambda body: _get_adapter(value_type).validate_json(body, extra="forbid"),
    )


def build_frame_codec(name: str) -> Codec[pd.DataFrame]:
    return Codec(name, lambda frame: frame.to_parquet(compression="zstd"), _read_parquet)


def _read_parquet(body: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    # For a single small file, `pd.read_parquet` spends most of its time on dataset and thread setup.
    return ParquetFile(BytesIO(body)).read(use_threads=False).to_pandas(use_threads=False)


def serialize_arrays(arrays: Arrays) -> bytes:
    buffer = BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def deserialize_arrays(body: bytes) -> Arrays:
    return dict(np.load(BytesIO(body), allow_pickle=False))
