"""Turning dataclasses into JSON values and back, for the journals and the link.

A record's keys are released, and a launcher from before an upgrade may still be writing them. So the stored form stays
as it is when the code changes: `stored_as` keeps a field's key, `part` lays a part's fields flat into its record, and
a class with `to_stored` and `from_stored` chooses its own form.
"""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class UnknownValue(ValueError):
    """The data has a member of an enum that this build does not know."""


def stored_as(key: str) -> dict[str, str]:
    """Return the metadata of a field whose key in JSON is not its name."""
    return {"key": key}


def seldom() -> dict[str, bool]:
    """Return the metadata of a field that is stored only while it is set, so that most records stay as they were."""
    return {"seldom": True}


def part(kind: Callable[[], T]) -> T:
    """Declare a field that groups other fields, which are stored as if they were the record's own."""
    return dataclasses.field(default_factory=kind, metadata={"flat": True})


class _Field(NamedTuple):
    name: str
    key: str
    kind: Any
    is_flat: bool
    is_seldom: bool


@functools.cache
def _fields(kind: type) -> list[_Field]:
    hints = typing.get_type_hints(kind)
    return [
        _Field(
            field.name,
            field.metadata.get("key", field.name),
            hints[field.name],
            "flat" in field.metadata,
            "seldom" in field.metadata,
        )
        for field in dataclasses.fields(kind)
    ]


def dump(value: Any, earlier: Any = None) -> Any:
    """Return the JSON value of a dataclass, or of a list or dict of them.

    `earlier` is the JSON value that this one replaces. Its fields that only a newer build knows are kept, at any depth.
    """
    if hasattr(value, "to_stored"):
        return value.to_stored()
    if dataclasses.is_dataclass(value):
        known = _dump_fields(value, earlier if isinstance(earlier, dict) else {})
        return earlier | known if isinstance(earlier, dict) else known
    if isinstance(value, dict):
        earlier_items = earlier if isinstance(earlier, dict) else {}
        return {key: dump(item, earlier_items.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return _dump_list(value, earlier if isinstance(earlier, list) else [])
    return value


def _dump_fields(value: Any, earlier: dict[str, Any]) -> dict[str, Any]:
    kind: type = type(value)
    stored: dict[str, Any] = {}
    for field in _fields(kind):
        item = getattr(value, field.name)
        if field.is_flat:
            stored |= _dump_fields(item, earlier)
        elif item or not field.is_seldom or field.key in earlier:
            stored[field.key] = dump(item, earlier.get(field.key))
    return stored


def _dump_list(items: list[Any], earlier: list[Any]) -> list[Any]:
    """Dump each item over the earlier one that has the same `id`, or else the same known fields."""
    stored = [dump(item) for item in items]
    if not stored or not isinstance(stored[0], dict) or stored == earlier[: len(stored)]:
        return stored
    keys = ["id"] if "id" in stored[0] else list(stored[0])

    def identity(item: dict[str, Any]) -> str:
        return repr([str(item.get(key)) for key in keys])

    by_identity = {identity(item): item for item in earlier}
    return [dump(item, by_identity.get(identity(plain))) for item, plain in zip(items, stored, strict=True)]


def load(kind: type[T], data: Any) -> T:
    """Return the value of this type that the JSON value stands for. Fields that the type lacks are passed over."""
    return typing.cast(T, _load(kind, data))


def _load(kind: Any, data: Any) -> Any:
    if data is None:
        return None
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _load(arguments[0], data)
    if origin is list:
        return [_load(arguments[0], item) for item in data]
    if origin is dict:
        return {_load(arguments[0], key): _load(arguments[1], item) for key, item in data.items()}
    if hasattr(kind, "from_stored"):
        return kind.from_stored(data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**_load_fields(kind, data))
    if isinstance(kind, type) and issubclass(kind, Enum):
        try:
            return kind(data)
        except ValueError as error:
            raise UnknownValue(str(error)) from None
    return data


def _load_fields(kind: type, data: dict[str, Any]) -> dict[str, Any]:
    return {
        field.name: _load(field.kind, data if field.is_flat else data[field.key])
        for field in _fields(kind)
        if field.is_flat or field.key in data
    }
