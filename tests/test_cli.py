import json
import subprocess
import sys
from pathlib import Path

import pytest

from pesto_jax import runs
from pesto_jax.cli import main

RUN = Path(__file__).parents[1] / "experiments" / "run.py"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    done = python("-X", "importtime", "-m", "pesto_jax", *arguments)
    assert done.returncode == 0
    assert "usage" in done.stdout
    assert not {"jax", "numpy", "pandas"} & {line.split()[-1] for line in done.stderr.splitlines()}


def test_importing_starts_no_backend_and_changes_no_setting():
    script = """
import os, jax, flax, optax, orbax.checkpoint, sklearn
before = dict(jax.config.values), dict(os.environ)
import pesto_jax, pesto_jax.models.network, pesto_jax.training.loop
[getattr(pesto_jax, name) for name in pesto_jax.__all__]
assert before == (dict(jax.config.values), dict(os.environ))
jax.config.update("jax_num_cpu_devices", 3)  # raises once a backend has started
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr


def test_run_py_with_nothing_installed_prints_the_install_line():
    done = python("-S", RUN, "--dataset=demo")
    assert done.returncode == 1
    assert "pip install -e" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_flag_overrides_the_preset(monkeypatch):
    asked = {}
    monkeypatch.setattr(runs, "train", lambda threads, workdir, **settings: asked.update(settings))
    main(["train", "--dataset=demo", "--word_vectors=learned", "--preset", "paper", "--without=-DS,m"])
    assert [asked[name] for name in ("word_vectors", "warmup_steps", "split", "without")] == [
        "learned",
        6000,
        "random",
        "M,DS",
    ]


def test_inspect_prints_json(capsys):
    main(["inspect", "demo", "--json"])
    about = json.loads(capsys.readouterr().out)
    assert about.keys() >= {"threads", "posts", "users", "follows", "labels", "repairs"}
    assert sum(about["labels"].values()) == about["threads"] == 600


def test_no_label_breaks_a_narrow_pipe_or_commands_the_terminal(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("text,label\na,谣言\x1b[2J\n", "utf-8")
    with (tmp_path / "out.txt").open("w", encoding="cp1252") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        main(["inspect", str(tmp_path / "a.csv")])
    assert r"\u8c23\u8a00 [2J" in (tmp_path / "out.txt").read_text("cp1252")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean train"),
        (["train", "--dataset=gosipcop"], "Did you mean gossipcop"),
        (["train", "--dataset=demo", "--preset=papr"], "Did you mean paper"),
        (["predict", "nowhere", "demo"], "not a workdir"),
    ],
)
def test_a_mistake_is_one_line(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments)
