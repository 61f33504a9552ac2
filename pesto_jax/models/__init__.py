"""Every model, behind one interface. Adding one is a file and a line in this table."""

from importlib import import_module

from pesto_jax.config import check_name
from pesto_jax.models.base import Model

# By name, so that using one model imports no other's libraries.
MODELS = {
    "pesto": ("network", "NetworkModel"),
    "nlpbk": ("nlpbk", "NlpbkModel"),
    "simple": ("simple", "SimpleModel"),
}


def model_named(name: str) -> type[Model]:
    module, model = MODELS[check_name("model", name, MODELS)]
    return getattr(import_module(f"{__name__}.{module}"), model)
