"""The optional packages that encoders need."""

import importlib
from types import ModuleType

from pesto_jax.errors import PestoError


def missing(package: str) -> PestoError:
    return PestoError(f'The package {package} is missing. In the pesto-jax folder, run: pip install ".[encoders]"')


def require(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise missing(package) from error
