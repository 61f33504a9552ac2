"""Running the file that holds a user's own module, and naming their line when it fails."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from pesto_jax.errors import PestoError

_neighbours: set[str] = set()  # the modules that the last file imported from its own folder


def run_file(path: Path) -> ModuleType:
    """As a script runs: afresh each time, with the files beside it that it imports, so that no edit is missed."""
    if not path.is_file():
        raise PestoError(f"There is no file {path}.")
    path, source = path.resolve(), path.read_bytes()
    module = ModuleType(f"{path.stem.replace('.', '_')}_{hashlib.sha256(source).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    with _importing_from(path.parent), blaming(str(path), str(path)):
        exec(compile(source, str(path), "exec"), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    while _neighbours:
        sys.modules.pop(_neighbours.pop(), None)
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            package, file = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or "")
            if package not in before and (file == folder / f"{package}.py" or file.is_relative_to(folder / package)):
                _neighbours.add(name)


@contextmanager
def blaming(name: str, file: str | None) -> Iterator[None]:
    """An error in the user's code becomes one message, with their line that led to it."""
    try:
        yield
    except PestoError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        where = f" at line {lines[-1]}" if lines else ""
        raise PestoError(f"{name} failed{where}: {type(error).__name__}: {error}") from error
