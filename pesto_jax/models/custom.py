"""A researcher's own Flax module, as a model.

A workdir holds no code and no path. Whoever opens the run gives the module again, so only code that they name is run.
"""

import dataclasses
import hashlib
import inspect
import os
import re
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from pesto_jax import __version__
from pesto_jax.batching.batch import Batch
from pesto_jax.batching.packing import Packer
from pesto_jax.config import Config, check_name
from pesto_jax.errors import PestoError
from pesto_jax.features.word_vectors import LEARNED_WIDTH
from pesto_jax.models import custom_source
from pesto_jax.models.custom_digest import example_batch, example_threads, program_digest
from pesto_jax.models.network import NetworkModel
from pesto_jax.networks.base import Output
from pesto_jax.runtime.tiling import CPU, Tiling
from pesto_jax.storage.state import Arrays, State
from pesto_jax.training.job import Job

type FlaxModule = nn.Module | type[nn.Module]

_FILLED_IN = "config", "classes", "words", "word_width", "tiling"
_ADDED_BY_FLAX = "parent", "name"
_ONLY_SOWN = "intermediates", "attention"  # collections that layers write to if asked, and never read
_ROUNDING = 0.05  # how far other hardware, in bfloat16, may move a logit


@dataclass(frozen=True, eq=False)
class Custom:
    """Compiled programs are kept by equality, so each naming of a module equals only itself: it may follow an edit."""

    name: str  # what Config.model holds: file.py:Class, or module:Class with the fields that an instance sets
    kind: type[nn.Module]
    fields: dict[str, Any]  # those in which an instance differs from its class

    @cached_property
    def model_class(self) -> type["CustomModel"]:
        return type(f"{self.kind.__name__}Model", (CustomModel,), {"custom": self})

    @lru_cache(8)  # noqa: B019 (it holds a few modules, as the caches of compiled programs do)
    def digest(self, config: Config, classes: int, pretrained_width: int) -> str:
        """Of what the module computes in a run with these settings, classes and width of frozen encoders' vectors."""
        network = self.model_class.build_network(config, classes, config.vocabulary, LEARNED_WIDTH, CPU)
        return program_digest(network, example_batch(config, classes, pretrained_width))


def resolve(model: "str | os.PathLike[str] | FlaxModule | Custom") -> Custom:
    """From a class, an instance, or file.py:Class, which runs the file."""
    if isinstance(model, Custom):
        return model
    name, module = _from_file(os.fspath(model)) if isinstance(model, str | os.PathLike) else (None, model)
    if not _is_flax(module):
        raise PestoError(f"model must be a name, file.py:Class, or a flax.linen.Module, not {model!r}.")
    kind, fields = (module, {}) if isinstance(module, type) else (type(module), _chosen_fields(module))
    return Custom(name or _name_of(kind, fields), kind, fields)


def _from_file(named: str) -> tuple[str, FlaxModule]:
    if named.lower().endswith(".py"):
        raise PestoError(f"Name the module's class too, as in {named}:MyModel.")
    file, _, attribute = named.rpartition(":")
    if not file.lower().endswith(".py"):
        raise PestoError(f"There is no model {named!r}. Name a module of your own as file.py:Class.")
    path = Path(file).expanduser()
    modules = {name: value for name, value in vars(custom_source.run_file(path)).items() if _is_flax(value)}
    if not modules:
        raise PestoError(f"{path} defines no flax.linen.Module.")
    check_name(f"Flax module in {path} named", attribute, modules)
    return f"{path.name}:{attribute}", modules[attribute]


def _is_flax(value: object) -> bool:
    return issubclass(value if isinstance(value, type) else type(value), nn.Module)


def _chosen_fields(instance: nn.Module) -> dict[str, Any]:
    defaults = {each.name: each.default for each in dataclasses.fields(instance)}
    values = {name: getattr(instance, name) for name in defaults if name not in _ADDED_BY_FLAX}
    return {name: value for name, value in values.items() if repr(value) != repr(defaults[name])}


def _name_of(kind: type[nn.Module], fields: dict[str, Any]) -> str:
    shown = ", ".join(f"{name}={_shown(value)}" for name, value in fields.items())
    return f"{kind.__module__}:{kind.__name__}" + (f"({shown})" if shown else "")


def _shown(value: object) -> str:
    """Only a number or a word is spelled out, since anything else might hold a path. Every process shows the same."""
    if isinstance(value, int | float | None) or (isinstance(value, str) and re.fullmatch(r"\w*", value)):
        return repr(value)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    arguments = inspect.getclosurevars(value).nonlocals if inspect.isfunction(value) else {}  # an initialiser's scale
    text = re.sub(r" at 0x\w+", "", repr([getattr(value, "__name__", value), arguments]))
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class CustomNetwork:
    """Gives any module the fields and methods that training and scoring use of a Network."""

    custom: Custom
    config: Config
    classes: int
    words: int
    word_width: int
    tiling: Tiling

    rates: ClassVar[dict[str, float]] = {}
    widest: ClassVar[int] = 0  # unknown, so a CPU trains it in float32

    def clone(self, **changes: Any) -> "CustomNetwork":
        return dataclasses.replace(self, **changes)

    def init(self, key: jax.Array, batch: Batch, *, train: bool, mutable: str = "params") -> dict[str, Any]:
        output, variables = self._call("init_with_output", key, batch, train, mutable=nn.DenyList(_ONLY_SOWN))
        self._checked(output, batch)
        if others := sorted(variables.keys() - {mutable}):
            raise PestoError(f"{self.custom.name} keeps {', '.join(others)}, and only params are trained and saved.")
        if mutable not in variables:
            raise PestoError(f"{self.custom.name} has no parameters to train.")
        return variables

    def apply(self, variables: dict[str, Any], batch: Batch, *, train: bool) -> Output:
        rngs = {"dropout": jax.random.key(batch.posts.seed[0])}  # for Flax's own Dropout
        return self._checked(self._call("apply", variables, batch, train, rngs=rngs), batch)

    def _call(self, method: str, key_or_variables: Any, batch: Batch, train: bool, **options: Any) -> Any:
        forward = inspect.unwrap(self.custom.kind.__call__)
        if "train" in inspect.signature(forward).parameters:
            options["train"] = train
        file = forward.__code__.co_filename if inspect.isfunction(forward) else None
        with custom_source.blaming(self.custom.name, file):
            return getattr(self._module(), method)(key_or_variables, batch, **options)

    def _module(self) -> nn.Module:
        """A field is filled in unless it has a value of its own."""
        kind, fields = self.custom.kind, dict(self.custom.fields)
        for declared in dataclasses.fields(kind):
            value = fields.get(declared.name, declared.default)
            if declared.name in _FILLED_IN and (value is None or value is dataclasses.MISSING):
                fields[declared.name] = getattr(self, declared.name)
        return kind(**fields)

    def _checked(self, returned: Any, batch: Batch) -> Output:
        output = returned if isinstance(returned, Output) else Output(returned)
        slots, width = len(batch.sizes), getattr(output.thread, "shape", ())[-1:]
        needed = {"logits": (slots, self.classes), "thread": (slots, *width), "penalty": (slots,)}
        for name, shape in needed.items():
            value = getattr(output, name)
            is_left_out = value is None and name != "logits"
            if not is_left_out and getattr(value, "shape", None) != shape:
                found = f"shape {value.shape}" if hasattr(value, "shape") else f"type {type(value).__name__}"
                raise PestoError(
                    f"{self.custom.name} returned {name} of {found}, and this batch needs shape {shape}: a row for "
                    f"each of len(batch.sizes) threads, and in logits a column for each of {self.classes} classes."
                )
        return output


class CustomModel(NetworkModel):
    """`Custom.model_class` binds this to one module."""

    custom: ClassVar[Custom]

    @classmethod
    def fit(cls, job: Job) -> State:
        return cls._with_record(job.config, super().fit(job))

    @classmethod
    def refit(cls, job: Job, state: State) -> State:
        refitted = super().refit(job, state)
        return state if refitted is state else cls._with_record(job.config, refitted)

    @classmethod
    def _with_record(cls, config: Config, state: State) -> State:
        """Adds what `check_module` compares."""
        model = cls(config, state)
        record = {"digest": model._digest(), "versions": _versions(), "logits": model._example_logits().tolist()}
        return State(state.arrays, state.metadata | {"module": record})

    def check_module(self) -> None:
        """Refuses a module that the weights do not fit, and warns of any other edit since training."""
        if "module" not in self.state.metadata:  # format 1
            self._check_weights_fit()
        elif not self._is_as_recorded(**self.state.metadata["module"]):
            warnings.warn(
                f"{self.custom.name}, or a variable that it names, may have changed since this run was trained. "
                "The weights fit, but the verdicts may differ.",
                stacklevel=1,
            )

    def _is_as_recorded(self, digest: str, versions: list[str], logits: list[float]) -> bool:
        if versions == _versions() and digest == self._digest():
            return True
        self._check_weights_fit()
        # Other versions trace the same module to another program, so there only its result can be compared.
        return versions != _versions() and np.allclose(self._example_logits(), logits, _ROUNDING, _ROUNDING)

    def _digest(self) -> str:
        pretrained_width = len(self.state.arrays.get("pretrained", {}).get("mean", ()))
        return self.custom.digest(self.config, self.network.classes, pretrained_width)

    def _example_logits(self) -> np.ndarray:
        return self.logits(example_threads())[0]

    def _check_weights_fit(self) -> None:
        """Flax would notice only once a thread is scored, and would never notice weights that go unused."""
        batch = Packer(self.featuriser, self.network.tiling).pack_alone(example_threads()[0])
        variables = jax.eval_shape(partial(self.network.init, train=False), jax.random.key(0), batch)
        saved, needed = _shapes(self.params), _shapes(variables["params"])
        for name in sorted(saved.keys() | needed.keys()):
            in_run, in_module = saved.get(name, "no place"), needed.get(name, "no place")
            if in_run != in_module:
                raise PestoError(
                    f"{self.custom.name} does not fit this run's weights: {name} has {in_run} in the run and "
                    f"{in_module} in the module. Give the module as it was trained, which was {self.config.model}."
                )

    @classmethod
    def build_network(cls, config: Config, classes: int, words: int, word_width: int, tiling: Tiling) -> Any:
        return CustomNetwork(cls.custom, config, classes, words, word_width, tiling)

    def reads(self, kind: str) -> bool:
        """Only a word table shows from outside what a module reads."""
        return kind == "source text" and any(each.name == "words" for each in dataclasses.fields(self.custom.kind))


def _versions() -> list[str]:
    return [__version__, *map(version, ("jax", "jaxlib", "flax"))]


def _shapes(params: Arrays) -> dict[str, str]:
    return {name: f"shape {array.shape}" for name, array in flatten_dict(params, sep="/").items()}
