import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import pesto_jax

jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Every part of the model, small enough to compile and train in seconds.
TINY = {"width": 16, "heads": 4, "layers": 1, "graph_layers": 1, "feed_forward": 16, "filters": 4, "max_depth": 4}
TINY |= {"vocabulary": 256, "max_tokens": 16, "learning_rate": 0.01, "epochs": 3}


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """Tests never touch the user's cache or data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PESTO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PESTO_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PESTO_REAL_DATA"):
        pytest.skip("PESTO_REAL_DATA names no folder of releases")
    return Path(os.environ["PESTO_REAL_DATA"])


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    return pesto_jax.train("demo", tmp_path_factory.mktemp("demo_run"), **TINY)
