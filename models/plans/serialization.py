"""Converts nested dataclasses to and from a flat mapping of named arrays, without pickling."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import TypeAdapter

from fieldcast.models.cache import Arrays

_get_type_adapter = cache(TypeAdapter)


def serialize_to_arrays(value: Any, value_type: Any, prefix: str) -> Arrays:
    """Flatten `value` into arrays with dotted keys under `prefix`; other leaves are stored as JSON bytes."""
    if value_type is np.ndarray:
        return {prefix: value}
    if get_origin(value_type) is dict:
        parts = [serialize_to_arrays(item, get_args(value_type)[1], f"{prefix}.{key}") for key, item in value.items()]
        parts.append({prefix: np.array(list(value), dtype=str)})
    elif is_dataclass(value_type):
        parts = [
            serialize_to_arrays(getattr(value, key), field_type, f"{prefix}.{key}")
            for key, field_type in _get_field_types(value_type).items()
        ]
    else:
        parts = [{prefix: np.frombuffer(_get_type_adapter(value_type).dump_json(value), np.uint8)}]
    return {key: array for part in parts for key, array in part.items()}


def deserialize_from_arrays(arrays: Arrays, value_type: Any, prefix: str) -> Any:
    if value_type is np.ndarray:
        return arrays[prefix]
    if get_origin(value_type) is dict:
        return {
            key: deserialize_from_arrays(arrays, get_args(value_type)[1], f"{prefix}.{key}")
            for key in arrays[prefix].tolist()
        }
    if isinstance(value_type, type) and is_dataclass(value_type):
        return value_type(
            **{
                key: deserialize_from_arrays(arrays, field_type, f"{prefix}.{key}")
                for key, field_type in _get_field_types(value_type).items()
            }
        )
    return _get_type_adapter(value_type).validate_json(arrays[prefix].tobytes())


def _get_field_types(value_type: Any) -> dict[str, Any]:
    hints = get_type_hints(value_type)
    return {field.name: hints[field.name] for field in fields(value_type)}
