"""Converts what earlier releases stored into a current file.

This is the only module that unpickles a user's file, and nothing that the file names is imported
or called. Each name that it may hold, NumPy's included, is given an inert stand-in, which only
records its arguments and its state. The stored form is then read from those records.
"""

import os
import pickle
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._data import storage
from .._data.upgrade import upgrade
from .plan import Plan
from .reference import Reference
from .sketch import RiskSketch

Upgradable: TypeAlias = RiskSketch | Reference | Plan
CLASSES: tuple[type[Upgradable], ...] = (RiskSketch, Reference, Plan)
CLASS_BY_NAME = {cls.__name__: cls for cls in CLASSES}
CLASS_BY_CONTENT = {cls._content: cls for cls in CLASSES}
# A pickle without a container holds the contents of this format version, or of a subset of it.
PICKLED_VERSION = 2
# Such a pickle of a sketch or a plan calls the class method of this name.
BUILDER = "_from_parts"
# These are the other names that such pickles hold, under every protocol, and NumPy 1 and 2.
ADMITTED = {
    "numpy": ("ndarray", "dtype"),
    "numpy.core.multiarray": ("_reconstruct", "scalar"),
    "numpy._core.multiarray": ("_reconstruct", "scalar"),
    "numpy.core.numeric": ("_frombuffer",),
    "numpy._core.numeric": ("_frombuffer",),
    "builtins": ("getattr", "bytes", "object"),
    "__builtin__": ("getattr", "bytes", "object"),
    "copy_reg": ("_reconstructor",),
    "_codecs": ("encode",),
}
UNREADABLE = (pickle.UnpicklingError, EOFError, MemoryError, *storage.MALFORMED)


def upgrade_file(source: storage.FilePath, output: storage.FilePath) -> Upgradable:
    """Writes the sketch, reference or plan in ``source``, which is a pickle or a stored file of
    any release, to ``output`` in the current format, and returns it."""
    upgraded = _from_container(source) if storage.is_stored(source) else _from_pickle(source)
    is_taken = os.path.isfile(output) and os.path.getsize(output) > 0
    if is_taken and storage.content_of(output) != upgraded._content:
        raise InputError(
            f"{output}: would be overwritten, and it is not a {upgraded._content} as unrisk writes "
            "one; choose another name, or remove the file first"
        )
    data = storage.pack(upgraded._content, *upgraded._to_stored())
    storage.write_atomically(output, data, [Path(source)])
    return upgraded


def _from_container(path: storage.FilePath) -> Upgradable:
    content = storage.content_of(path)
    if content == "checkpoint":
        raise InputError(f"{path} is a checkpoint, which the run that resumes from it upgrades")
    if content not in CLASS_BY_CONTENT:
        raise InputError(f"{path} is damaged, or is no sketch, reference or plan")
    return CLASS_BY_CONTENT[content].load(path)


def _from_pickle(path: storage.FilePath) -> Upgradable:
    try:
        with open(path, "rb") as file:
            cls, data = _as_container(_Unpickler(file).load())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged, or is no pickle or stored file: {error}") from None
    build: storage.Builder[Upgradable] = cls._from_stored
    return storage.unpack(data, cls._content, build, os.fspath(path))


class _Record:
    """What a pickle asked of one class or function. Each name has a subclass of its own."""

    name: ClassVar[str]
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any) -> Self:
        record = super().__new__(cls)
        record.args = args
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _stand_in(name: str, base: type[_Record] = _Record) -> type[_Record]:
    return type(name, (base,), {"name": name})


class _Getattr(_Record):
    """Stands for ``getattr``, through which a pickle reaches a class method."""

    def __new__(cls, owner: Any, attribute: Any) -> Any:
        if attribute != BUILDER or owner.name not in CLASS_BY_NAME:
            raise InputError(f"refused, because the pickle asks for the attribute {attribute!r}")
        return _stand_in(owner.name)


class _Reconstructor(_Record):
    """Stands for the function through which protocols 0 and 1 make an instance."""

    def __new__(cls, of_class: Any, *_: Any) -> Any:
        return _stand_in(of_class.name)()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Record]:
        if module.partition(".")[0] == "unrisk_fast" and name.isidentifier():
            return _stand_in(name)
        if name not in ADMITTED.get(module, ()):
            raise InputError(
                f"refused, because the pickle names {module}.{name}, "
                "which is no part of a sketch, a reference or a plan"
            )
        special: dict[str, type[_Record]] = {"getattr": _Getattr, "_reconstructor": _Reconstructor}
        return _stand_in(name, special.get(name, _Record))


def _as_container(record: Any) -> tuple[type[Upgradable], bytes]:
    """Returns the class of what was pickled, and the bytes of its file."""
    name = record.name if isinstance(record, _Record) else type(record).__name__
    if name not in CLASS_BY_NAME:
        raise InputError(f"only a sketch, a reference or a plan can be upgraded, and not a {name}")
    cls = CLASS_BY_NAME[name]
    if isinstance(record.state, dict):
        meta, arrays = _parts_of_fitted_reference(record.state["_fit"].state)
    else:
        meta, arrays = _values(record.args or record.state)
    if isinstance(meta, bytes):
        return cls, meta
    meta, named = upgrade(PICKLED_VERSION, cls._content, meta, arrays.items())
    return cls, storage.pack(cls._content, meta, dict(named))


def _parts_of_fitted_reference(fit: dict[str, Any]) -> storage.Parts:
    """Under format version 1, a reference pickled its fit, of which only the rows are needed."""
    rows = fit["rows"].state
    arrays = _values({"scores": rows["scores"], "levels": rows["levels"], "y": fit["y"]})
    arrays["y"] = arrays["y"].astype(np.int64)
    return {"schema": _values(rows["schema"].state)}, arrays


def _values(value: Any) -> Any:
    """Returns the value with each record in it replaced by the array, number or bytes it meant."""
    if isinstance(value, dict):
        return {key: _values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_values(item) for item in value]
    if not isinstance(value, _Record):
        return value
    if value.name == "bytes":
        return b""
    if value.name == "encode":  # Protocols up to 2 write bytes as text.
        return value.args[0].encode("latin-1")
    if value.name == "scalar":
        dtype, data = value.args
        return _numbers(data, dtype).item()
    if value.name == "_reconstruct":
        _, shape, dtype, is_by_column, data = value.state
        return _numbers(data, dtype).reshape(shape, order="F" if is_by_column else "C")
    if value.name == "_frombuffer":
        data, dtype, shape, order, *axes = value.args
        if order == "K":
            return _numbers(data, dtype).reshape(shape).transpose(axes[0])
        return _numbers(data, dtype).reshape(shape, order=order)
    raise ValueError(f"it holds a {value.name} among its data")


def _numbers(data: Any, dtype: _Record) -> Array:
    byte_order = dtype.state[1]
    code = dtype.args[0]
    if code not in ("f4", "f8", "i1", "i2", "i4", "i8"):
        raise ValueError(f"it holds an array of the type {code!r}")
    return np.frombuffer(_values(data), np.dtype(code).newbyteorder(byte_order))
