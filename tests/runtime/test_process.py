"""What the library, and what `configure`, change in the process that calls them."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

WATCHING = """
import ctypes, logging, os, sys, warnings
import jax, sklearn  # which sets variables of its own

class Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]

def state():
    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap
    block = bytes(2**28)  # which glibc maps by itself, unless it is told not to
    return {
        "allocator": heap().counts[4] >= len(block),
        "logging": (logging.root.level, [*logging.root.handlers], logging.getLogger("absl").level),
        "hooks": (sys.excepthook, sys.unraisablehook, warnings.showwarning),
        "environment": dict(os.environ),
    }

import absl.logging
before = state()
import pesto_jax, pesto_jax.runtime
{action}
print(*[name for name, value in state().items() if value != before[name]])
print(jax.local_device_count(), jax.config.jax_compilation_cache_dir)
"""


def python(script, folder):
    unchosen = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_", "PJRT_"))}
    variables = unchosen | {"PESTO_CACHE_DIR": str(folder), "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is ever changed")
def test_only_configure_changes_the_process_and_every_call_gets_the_cores_and_the_cache(tmp_path):
    table = "[{'text': f'post {n}', 'label': 'ab'[n % 2]} for n in range(30)]"
    workdir = repr(str(tmp_path / "run"))
    train = f"import pandas; pesto_jax.train(pandas.DataFrame({table}), {workdir}, model='dtc', folds=0)"
    load = f"pesto_jax.load({workdir})"
    for action, changes in (train, set()), (load, set()), ("pesto_jax.runtime.configure()", {"allocator", "hooks"}):
        changed, settings = python(WATCHING.replace("{action}", action), tmp_path).stdout.splitlines()
        assert set(changed.split()) - ({"environment"} if changes else set()) == changes
        assert settings == f"{min(len(os.sched_getaffinity(0)), 8)} {tmp_path / 'compiled'}"


def test_importing_runtime_imports_no_jax(tmp_path):
    assert python("import sys, pesto_jax.runtime; print('jax' in sys.modules)", tmp_path).stdout == "False\n"


def test_a_cut_entry_in_the_compilation_cache_is_replaced_in_silence(tmp_path):
    script = """
import jax, os
from pesto_jax import runtime
from pesto_jax.storage import folders
runtime.configure()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.sin)(1.0)
[entry] = folders.cache_dir().glob("compiled/*-cache")
os.truncate(entry, 10)
jax.clear_caches()
jax.jit(jax.numpy.sin)(1.0)
assert entry.stat().st_size > 10
"""
    assert "Warning" not in python(script, tmp_path).stderr


@pytest.mark.parametrize("level", ["NOTSET", "WARNING"])
def test_xla_warns_of_large_arrays_only_if_asked_and_jax_still_warns(tmp_path, level):
    script = f"""
import jax, jax.numpy as jnp, logging
from pesto_jax import runtime
jax.config.update("jax_logging_level", "{level}")
runtime.configure()
jax.jit(lambda rows: jnp.tanh(rows @ rows.T).cumsum(0) @ rows).lower(jnp.ones((5000, 8))).compile()
logging.getLogger("jax._src.xla_bridge").warning("falling back to the CPU")
"""
    log = python(script, tmp_path).stderr
    assert ("per-heap size limit" in log) == (level == "WARNING")
    assert "falling back to the CPU" in log
