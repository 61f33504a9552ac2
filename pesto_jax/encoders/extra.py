"""The optional packages that encoders need."""

import importlib
from types import ModuleType

from pesto_jax.errors import PestoError


def require(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise PestoError(
            f'it needs the package {package} ({error}). In the pesto-jax folder, run: pip install ".[encoders]"'
        ) from error
