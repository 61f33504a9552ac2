"""Setting XLA up for this machine's processor."""

import importlib.util
import os
from functools import cache
from pathlib import Path

import jax

_MOST_DEVICES = 8  # a step's 16 threads do not spread over more
_COMPILER_FLAGS = (
    "--xla_cpu_prefer_vector_width=512",  # halves the time of attention's exponentials, where the processor has it
    "--xla_backend_optimization_level=2",  # the highest level compiles for longer, and its code is no faster
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def has_bfloat16() -> bool:
    """Whether the processor multiplies it itself, as far as Linux on x86 tells. Emulating it is slower than float32."""
    description = Path("/proc/cpuinfo")
    return description.exists() and "avx512_bf16" in description.read_text()


def has_accelerator() -> bool:
    """Whether JAX has a plugin for one. This does not start JAX."""
    return any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))


def compiler_flags(*more: str) -> dict[str, str]:
    """XLA_FLAGS for a process with only CPUs. The user's own come last, and so prevail."""
    own = os.environ.get("XLA_FLAGS", "").strip()
    if has_accelerator() or (own and not own.startswith("-")):  # then it names a file of flags
        return {}
    added = [flag for flag in (*_COMPILER_FLAGS, *more) if flag not in own]
    return {"XLA_FLAGS": " ".join([*added, own]).strip()}


def hide_compiler_warnings() -> None:
    """XLA warns of every array that is larger than a piece of its workspace, though it does give the array room.

    Its errors still show, and so does any level of logging that the user has asked for.
    """
    is_unchosen = jax.config.values["jax_logging_level"] == "NOTSET" and os.getenv("TF_CPP_MIN_LOG_LEVEL") != "0"
    if is_unchosen and not has_accelerator():
        jax.config.update("jax_logging_level", "ERROR")
        jax.config.update("jax_logging_level", "NOTSET")  # brings back JAX's own warnings, and leaves XLA's level


def ask_for_device_per_core() -> dict[str, str]:
    """A step's products are too small for XLA to spread over cores by itself.

    Leaves alone what the user has chosen. Returns the environment variables that JAX should start with.
    """
    chosen = jax.config.values["jax_num_cpu_devices"] >= 0
    if chosen or "device_count" in os.environ.get("XLA_FLAGS", ""):
        return {}
    cores = usable_cores()
    try:
        jax.config.update("jax_num_cpu_devices", min(cores, _MOST_DEVICES))
    except RuntimeError:  # JAX has started, and keeps its devices
        return {}
    if has_accelerator() or "PJRT_NPROC" in os.environ:
        return {}
    # Threads that split one device's operations would only take cores from the other devices.
    return {"PJRT_NPROC": str(max(cores // _MOST_DEVICES, 1))}
