import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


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
