"""The flags that XLA is given on a machine with only CPUs."""

import os

import pytest

from pesto_jax import runtime
from pesto_jax.runtime import cpus

OWN = "--xla_cpu_prefer_vector_width=128"


@pytest.fixture(autouse=True)
def _only_cpus(monkeypatch):
    monkeypatch.setattr(cpus, "has_accelerator", lambda: False)


def test_the_users_flags_come_last_and_ours_are_added_once(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", OWN)
    flags = cpus.compiler_flags()["XLA_FLAGS"]
    assert "width=512" in flags
    assert flags.endswith(OWN)
    monkeypatch.setenv("XLA_FLAGS", flags)
    assert cpus.compiler_flags() == {"XLA_FLAGS": flags}


def test_a_file_of_flags_and_an_accelerator_are_left_alone(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "flags.txt")
    assert cpus.compiler_flags() == {}
    monkeypatch.delenv("XLA_FLAGS")
    monkeypatch.setattr(cpus, "has_accelerator", lambda: True)
    assert cpus.compiler_flags() == {}


def test_the_library_puts_the_users_flags_back(monkeypatch):
    runtime.start_jax()  # so that these flags do not reach the other tests
    monkeypatch.setenv("XLA_FLAGS", OWN)
    runtime.start_jax()
    assert os.environ["XLA_FLAGS"] == OWN
