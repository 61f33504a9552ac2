"""A digest of a user's module: its field values, its code, and the user's own code and values that this names."""

import dataclasses
import hashlib
import inspect
import re
import sys
import sysconfig
import tokenize
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import jax
import numpy as np

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_ADDED_BY_FLAX = {"parent", "name", "scope", "_state", "_parent_ref", "_id", "_compact_name_scope_methods"}
_SPECIAL_METHODS = {"__call__", "__post_init__"}  # a dataclass writes the others


def as_run(module: Any) -> str:
    """From the bytecode, since a file may have changed since it was imported. It differs between Python's versions."""
    return _digest(module, _bytecode)


def as_written(module: Any) -> str:
    """From the source, where there is any, and so the same on every Python."""
    return _digest(module, _source)


def field_values(instance: Any) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in dataclasses.fields(instance) if f.name not in _ADDED_BY_FLAX}


def plain_repr(value: Any) -> str:
    """Without the memory addresses, which differ in every process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _bytecode(code: CodeType) -> Any:
    constants = [_bytecode(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def _source(code: CodeType) -> Any:
    try:
        return inspect.getsource(code)
    except (OSError, SyntaxError, tokenize.TokenError):  # none, or a file that has changed since it was imported
        return _bytecode(code)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _digest(module: Any, read: Callable[[CodeType], Any]) -> str:
    return hashlib.sha256(repr(_Walk(module.__module__.partition(".")[0], read).describe(module)).encode()).hexdigest()


class _Walk:
    def __init__(self, package: str, read: Callable[[CodeType], Any]) -> None:
        self.package, self.read = package, read
        self.visited: list[Any] = []

    def describe(self, value: Any) -> Any:
        """Lists of text."""
        if isinstance(value, np.ndarray | jax.Array):
            return [str(value.shape), hashlib.sha256(np.asarray(value).tobytes()).hexdigest()]
        if isinstance(value, Mapping):
            return [self.describe(item) for item in value.items()]
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(self.describe, value), key=repr)
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, ModuleType):
            return "module" if self._is_own(value.__name__) else value.__name__
        if isinstance(value, property) or type(value).__name__ == "_DescriptorWrapper":  # as Flax wraps a property
            return self.describe(value.fget if isinstance(value, property) else value.wrapped)
        if isinstance(value, jax.custom_vjp | jax.custom_jvp):
            return self.describe([getattr(value, name, None) for name in ("fun", "fwd", "bwd", "jvp")])
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.describe((type(value), field_values(value)))
        if any(value is other for other in self.visited):
            return getattr(value, "__name__", "")
        value = value if isinstance(value, type) else inspect.unwrap(value, stop=self._is_own_function)
        if inspect.isfunction(value) or isinstance(value, type) or self._is_own(type(value).__module__):
            self.visited.append(value)
            return self.describe(list(self._parts(value)))
        return plain_repr(value)

    def _parts(self, value: Any) -> Iterator[Any]:
        yield getattr(value, "__name__", "")
        if inspect.isfunction(value):
            own = self._is_own_function(value)
            # A library's closure holds its arguments, such as an initialiser's scale.
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield cells if own else [cell for cell in cells if isinstance(cell, int | float | str) or callable(cell)]
            if own:
                yield self.read(value.__code__), value.__defaults__, value.__kwdefaults__
                yield from self._named(value.__globals__, sorted(_names(value.__code__)), [])
            return
        yield value.__bases__ if isinstance(value, type) else type(value)  # nn.remat's class only extends the user's
        if self._is_own(value.__module__):
            for name, member in sorted(getattr(value, "__dict__", {}).items()):
                if name in _SPECIAL_METHODS or not (name.startswith("__") or name in _ADDED_BY_FLAX):
                    yield name, member
            if dataclasses.is_dataclass(value):
                yield [f.default_factory for f in dataclasses.fields(value) if callable(f.default_factory)]

    def _named(self, scope: dict[str, Any], names: list[str], within: list[ModuleType]) -> Iterator[Any]:
        for name in names:
            if name in scope and not name.startswith("__"):
                yield name, (value := scope[name])
                if isinstance(value, ModuleType) and self._is_own(value.__name__) and value not in within:
                    yield from self._named(vars(value), names, [*within, value])

    def _is_own_function(self, value: Any) -> bool:
        """By its globals, since a decorator's wrapper takes the `__module__` of what it wraps."""
        return inspect.isfunction(value) and self._is_own(value.__globals__.get("__name__"))

    def _is_own(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package in (self.package, "__main__"):
            return True
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        if not file or package == "pesto_jax":
            return False
        return not (_LIBRARY_FOLDERS & set(Path(file).parts) or Path(file).is_relative_to(sysconfig.get_path("stdlib")))
