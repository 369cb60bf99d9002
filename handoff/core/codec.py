"""Dataclasses to and from JSON values."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from enum import Enum
from typing import Any, TypeVar

T = TypeVar("T")


def stored_as(key: str) -> dict[str, str]:
    """The metadata of a field whose key in JSON is not its name."""
    return {"key": key}


@functools.cache
def _fields(kind: type) -> list[tuple[str, str, Any]]:
    """Name, key and type."""
    hints = typing.get_type_hints(kind)
    return [(each.name, each.metadata.get("key", each.name), hints[each.name]) for each in dataclasses.fields(kind)]


def dump(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            each.metadata.get("key", each.name): dump(getattr(value, each.name)) for each in dataclasses.fields(value)
        }
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, list):
        return [dump(item) for item in value]
    return value


def load(kind: type[T], data: Any) -> T:
    """Fields that `kind` does not know are skipped: a launcher may outlive the build that wrote its record."""
    return typing.cast(T, _load(kind, data))


def _load(kind: Any, data: Any) -> Any:
    if data is None:
        return None
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _load(arguments[0], data)
    if origin is list:
        return [_load(arguments[0], item) for item in data]
    if origin is dict:
        return {key: _load(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _load(hint, data[key]) for name, key, hint in _fields(kind) if key in data})
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind(data)
    return data
