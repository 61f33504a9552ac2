"""The process and its hardware: devices, hosts, the compilation cache and the allocator. The only pmap is here.

Importing this imports no JAX and changes nothing.
"""

import os
import sys
from functools import cache


def configure() -> None:
    """Sets the whole process up for speed, as the command line does. Call it before JAX computes anything.

    Beyond what `train` and `load` do by themselves, it makes the allocator keep freed memory, collects garbage less
    often, and installs hooks that mend the compilation cache and keep a failed save to one message.
    """
    from pesto_jax.runtime import allocator, compilations, cpus

    allocator.keep_freed_memory()
    allocator.collect_garbage_seldom()
    compilations.use_cache()
    compilations.replace_cut_entries()
    os.environ.update(cpus.ask_for_device_per_core() | cpus.compiler_flags(allocator.XLA_FLAG))
    cpus.hide_compiler_warnings()
    _ignore_closed_event_loops()


def start_jax() -> None:
    """Starts JAX with a CPU device for each core and a compilation cache, unless the caller has chosen otherwise.

    The library calls this before it computes. It changes only JAX's own settings.
    """
    import jax

    from pesto_jax.runtime import compilations, cpus

    compilations.use_cache()
    variables = cpus.ask_for_device_per_core() | cpus.compiler_flags()
    before = {name: os.environ[name] for name in variables.keys() & os.environ.keys()}
    os.environ.update(variables)
    try:
        jax.devices()
    finally:
        for name in variables:  # or the caller's child processes would inherit them
            del os.environ[name]
        os.environ.update(before)


@cache  # once
def _ignore_closed_event_loops() -> None:
    """After one of Orbax's writes fails, each of the others reports that its event loop has closed."""
    report = sys.unraisablehook
    sys.unraisablehook = lambda event: None if str(event.exc_value) == "Event loop is closed" else report(event)
