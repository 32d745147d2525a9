"""Fitted parts as plain data. A part is a dataclass of numbers, text, arrays and other parts."""

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from tellapart.core.arrays import Array

ARRAY_SUFFIX = ".npy"


def describe(
    value: Any, name: str, kind_of: Callable[[type], str], keep: Callable[[str, Array], None]
) -> Any:
    """Return JSON for a part. Each array goes to ``keep``, under a name that stands in for it."""
    if isinstance(value, np.ndarray):
        keep(name + ARRAY_SUFFIX, value)
        return name + ARRAY_SUFFIX
    if isinstance(value, tuple):
        return [
            describe(item, f"{name}/{index}", kind_of, keep) for index, item in enumerate(value)
        ]
    if is_dataclass(value):
        return {"kind": kind_of(type(value))} | {
            field.name: describe(getattr(value, field.name), f"{name}/{field.name}", kind_of, keep)
            for field in fields(value)
        }
    return value.item() if isinstance(value, np.generic) else value


def restore(data: Any, class_of: Callable[[str], type], read: Callable[[str], Array]) -> Any:
    """Undo `describe`. The result is unchecked."""
    if isinstance(data, str) and data.endswith(ARRAY_SUFFIX):
        return read(data)
    if isinstance(data, list):
        return tuple(restore(item, class_of, read) for item in data)
    if not isinstance(data, dict):
        return data
    part: Any = object.__new__(class_of(data["kind"]))
    for field in fields(part):
        object.__setattr__(part, field.name, restore(data[field.name], class_of, read))
    return part


def digest(part: Any) -> str:
    """Return a hash of everything that the part holds."""
    hashed = hashlib.sha256()
    text = describe(part, "", repr, lambda _, array: hashed.update(array.tobytes()))
    hashed.update(repr(text).encode())
    return hashed.hexdigest()
