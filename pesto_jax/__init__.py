"""Rumour detection in social-media threads. These names are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pesto_jax.comparisons import Comparison, compare
    from pesto_jax.config import Config
    from pesto_jax.data import export_threads, load_threads
    from pesto_jax.detector import Detector, load
    from pesto_jax.errors import PestoError
    from pesto_jax.runs import Result, train
    from pesto_jax.threads import Thread, Threads

__all__ = [
    "Comparison",
    "Config",
    "Detector",
    "PestoError",
    "Result",
    "Thread",
    "Threads",
    "compare",
    "export_threads",
    "load",
    "load_threads",
    "train",
]

# Imported on first use, so that importing the package, and so `pesto --help`, does not wait for JAX.
_MODULES = {
    "Comparison": "comparisons",
    "Config": "config",
    "Detector": "detector",
    "PestoError": "errors",
    "Result": "runs",
    "Thread": "threads",
    "Threads": "threads",
    "compare": "comparisons",
    "export_threads": "data",
    "load": "detector",
    "load_threads": "data",
    "train": "runs",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
