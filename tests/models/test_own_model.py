"""A researcher's own module: what identifies it, when its code runs, and its mistakes."""

import itertools
import linecache
import os
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import pesto_jax
from pesto_jax import Config, PestoError
from pesto_jax.cli import main
from pesto_jax.data import simulate
from pesto_jax.models import custom

THREADS = simulate(40, mean_posts=4)
SETTINGS = {"epochs": 1, "split": "random", "without": "U,DS", "max_tokens": 4}
CODE = """
import flax.linen as nn
from pesto_jax import stages

print("the file ran")
SCALE = 2.0

def squash(x):
    return nn.tanh(x * SCALE)

class Part(nn.Module):
    @property
    def shift(self):
        return 0.5

    def __call__(self, x):
        return squash(x) + self.shift

class Mine(nn.Module):
    classes: int = None
    hidden: int = 4

    @nn.compact
    def __call__(self, batch, train):
        posts = nn.Dropout(0.1)(Part()(nn.Dense(self.hidden)(batch.posts.metadata)), deterministic=not train)
        return nn.Dense(self.classes)(stages.thread_mean(posts, batch))

wide = Mine(hidden=8)
"""
EDITS = [("nn.tanh", "nn.relu"), ("2.0", "3.0"), ("0.5", "0.6"), ("0.1", "0.2"), ("= 4", "= 5"), ("_mean", "_max")]


CELL_NUMBERS = itertools.count()


def in_a_cell(code):
    """As IPython runs a cell: in __main__, with its source kept by linecache."""
    name, cell = f"<cell-{next(CELL_NUMBERS)}>", {"__name__": "__main__"}
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    exec(compile(code, name, "exec"), cell)
    return cell


def digest(model, pretrained_width=0, **settings):
    module = custom.resolve(model)
    return module.digest(Config(model=module.name, **settings), 2, pretrained_width)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_changes_the_digest_in_a_file_and_in_a_notebook(file, edit):
    before = digest(f"{file}:Mine"), digest(in_a_cell(CODE)["Mine"])
    file.write_text(f"# A comment changes nothing.\n{CODE}")
    assert (digest(f"{file}:Mine"), digest(in_a_cell(CODE)["Mine"])) == before
    file.write_text(CODE.replace(*edit))
    assert not {digest(f"{file}:Mine"), digest(in_a_cell(CODE.replace(*edit))["Mine"])} & set(before)


@pytest.mark.parametrize(
    "addition",
    [
        "squash = jax.custom_vjp(squash); squash.defvjp(lambda x: (x, x), lambda _, d: (d * 11,))",
        "squash = (lambda inner: functools.wraps(inner)(lambda x: inner(x) * 11))(squash)",
        "Part = nn.remat(type('Part', (Part,), {'shift': 11}))",
        "nn = types.SimpleNamespace(**vars(nn) | {'Dense': functools.partial(nn.Dense, bias_init=normal(11))})",
        "table = jax.numpy.zeros(5000).at[2500].set(11); squash = lambda x: x * table.sum()",
        "table = np.eye(1, 5000, 2500)[0] * 11; squash = jax.jit(lambda x: (x[..., None] * table).sum(-1))",
        "t = np.arange(999.0) * 11; squash = lambda x: jax.lax.switch(0, [lambda: x * (x[0, 0] * t).sum()] * 2)",
        "key = jax.random.key(11); squash = lambda x: x * jax.random.normal(key, x.shape)",
        "squash = lambda x: (jax.debug.print('{}', x), x * 11)[1]",
    ],
)
def test_the_digest_sees_through_wrappers(addition):
    code = f"import functools, types, jax, numpy as np\nfrom jax.nn.initializers import normal\n{CODE}\n{addition}"
    first, again, edited = (digest(in_a_cell(each)["Mine"]) for each in (code, code, code.replace("11", "12")))
    assert first == again != edited


def test_fields_are_part_of_the_digest_and_the_name_holds_no_path(file):
    mine = in_a_cell(CODE)["Mine"]
    assert len({digest(mine), digest(mine(hidden=8)), digest(mine(hidden=9))}) == 3
    assert digest(mine()) == digest(mine)
    assert custom.resolve(mine(hidden=8)).name == "__main__:Mine(hidden=8)"
    assert custom.resolve(f"{file}:Mine").name == "mine.py:Mine"
    assert re.fullmatch(r"__main__:Mine\(hidden=\w+\)", custom.resolve(mine(hidden=str(file))).name)


def test_a_variable_that_the_module_does_not_name_is_no_part_of_the_digest():
    assert digest(in_a_cell(f"{CODE}\nposts = metadata = 3")["Mine"]) == digest(in_a_cell(CODE)["Mine"])


@pytest.mark.parametrize(
    ("condition", "settings"),
    [
        ("self.config.width == 16", {"width": 16}),
        ("batch.linear_stack", {"text_memory": True}),
        ("batch.posts.texts.pretrained.shape[1] == 12", {"pretrained_width": 12}),
        ("batch.follows.senders.size and batch.users.texts.words.size", {}),
        ("train", {}),
        ("not train and not self.is_initializing()", {}),
    ],
)
def test_the_digest_covers_the_branches_that_the_run_takes(condition, settings):
    code = CODE.replace("    hidden:", "    config: object = None\n    hidden:")
    code = code.replace("(posts, batch)", f"(posts * 11 if {condition} else posts, batch)")
    first, edited = (digest(in_a_cell(each)["Mine"], **settings) for each in (code, code.replace("11", "12")))
    assert first != edited


def test_a_neighbouring_file_is_part_of_the_digest_and_an_edit_to_it_is_not_missed(file, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file.write_text("import beside\n" + CODE.replace("nn.tanh", "beside.act"))

    def digest_with(body):
        file.with_name("beside.py").write_text(f"def act(x): return {body}")
        return digest(f"{file}:Mine")

    assert digest_with("x") == digest_with("x") != digest_with("-x")
    del sys.modules["beside"]


def test_a_class_with_no_source_is_told_from_an_earlier_one():
    def without_source(code):
        exec(compile(code, "<lost>", "exec"), scope := {"__name__": "__main__"})
        return scope["Mine"]

    assert (
        digest(without_source(CODE)) == digest(without_source(CODE)) != digest(without_source(CODE.replace(*EDITS[0])))
    )


def test_a_module_that_calls_back_into_python_is_never_taken_for_an_earlier_one():
    code = CODE.replace("posts.metadata", "posts.metadata * jax.pure_callback(lambda: ONE, ONE)")
    mine = in_a_cell(f"import jax, numpy\nONE = numpy.ones((), 'float32')\n{code}")["Mine"]
    assert digest(mine) != digest(mine)


def test_a_module_that_is_named_again_gets_no_earlier_compiled_program():
    mine = in_a_cell(CODE)["Mine"]
    assert custom.resolve(mine) != custom.resolve(mine)


def test_fields_that_are_functions_give_names_of_their_own():
    cell = in_a_cell(CODE)
    nn = cell["nn"]
    values = nn.relu, nn.tanh, nn.initializers.normal(1), nn.initializers.normal(2), (8, 8), (8, 9)
    assert len({custom.resolve(cell["Mine"](hidden=value)).name for value in values}) == len(values)


@pytest.mark.slow
def test_another_process_finds_the_same_name_and_digest():
    script = """
import flax.linen as nn
from pesto_jax import Config, stages
from pesto_jax.models import custom

class Mine(stages.Pesto):
    parts: object = None

module = custom.resolve(Mine(None, None, None, None, None, parts=(nn.relu, nn.initializers.normal(2))))
found = module.name, module.digest(Config(model=module.name, layers=1, text_memory=True), 2, 8)
"""
    command = [sys.executable, "-c", f"{script}\nprint(found)"]
    other = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_DEFAULT_MATMUL_PRECISION": "bfloat16"}
    assert subprocess.check_output(command, env=other, text=True).strip() == str(in_a_cell(script)["found"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    file = tmp_path_factory.mktemp("canary_folder") / "mine.py"
    file.write_text(CODE)
    return file, pesto_jax.train(THREADS, tmp_path_factory.mktemp("run"), model=f"{file}:wide", **SETTINGS)


def test_code_runs_only_when_it_is_named(trained, tmp_path, capsys):
    file, result = trained
    expected = result.detector.predict(THREADS)
    pesto_jax.export_threads(THREADS, posts := tmp_path / "posts.csv")
    capsys.readouterr()
    with pytest.raises(SystemExit, match=r"runs no code by itself.*--model=file\.py:Class"):
        main(["predict", str(result.workdir), str(posts)])
    assert "the file ran" not in capsys.readouterr().out
    main(["predict", str(result.workdir), str(posts), f"--model={file}:wide"])
    assert re.match("the file ran\nthread_id,predicted", capsys.readouterr().out)
    detector = pesto_jax.load(result.workdir, model=f"{file}:wide")
    assert detector.predict(THREADS).equals(expected)
    with pytest.raises(PestoError, match="no Output with a thread"):
        detector.embeddings(THREADS)


def test_no_file_of_the_workdir_holds_the_modules_folder(trained):
    files = [path for path in trained[1].workdir.rglob("*") if path.is_file()]
    assert any(b"mine.py:wide" in path.read_bytes() for path in files)
    assert not [path for path in files if b"canary_folder" in path.read_bytes()]


def test_an_edited_module_is_never_the_finished_run(trained, file):
    workdir = trained[1].workdir
    assert pesto_jax.train(THREADS, workdir, model=f"{file}:wide", **SETTINGS).metrics == trained[1].metrics
    file.write_text(CODE.replace(*EDITS[0]))
    with pytest.raises(PestoError, match="holds another run"):
        pesto_jax.train(THREADS, workdir, model=f"{file}:wide", **SETTINGS)
    with pytest.warns(UserWarning, match="may have changed since this run was trained"):
        pesto_jax.load(workdir, model=f"{file}:wide")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_only_an_edit_warns_on_loading_even_after_an_upgrade(trained, file, monkeypatch, is_upgraded):
    if is_upgraded:
        monkeypatch.setattr(custom, "version", lambda library: "99")
        monkeypatch.setattr(custom, "program_digest", lambda *_: "of another program")
    with warnings.catch_warnings(action="error"):
        pesto_jax.load(trained[1].workdir, model=f"{file}:wide")
    file.write_text(CODE.replace("0.5", "5.0"))
    with pytest.warns(UserWarning, match="may have changed since this run was trained"):
        pesto_jax.load(trained[1].workdir, model=f"{file}:wide")
    file.write_text(CODE.replace("hidden=8", "hidden=4"))
    with pytest.raises(PestoError, match="does not fit this run's weights"):
        pesto_jax.load(trained[1].workdir, model=f"{file}:wide")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("hidden=8", "hidden=4"), r"Dense_0/bias has shape \(8,\) in the run and shape \(4,\) in the module"),
        (("nn.Dense(self.hidden)", ""), r"Dense_0/bias has shape \(8,\) in the run"),
        (("Part()(", "nn.LayerNorm()("), "LayerNorm_0/bias has no place in the run"),
    ],
)
def test_a_module_that_does_not_fit_the_weights_is_refused(trained, file, edit, message):
    file.write_text(CODE.replace(*edit))
    with pytest.raises(PestoError, match=f"does not fit this run's weights: {message}"):
        pesto_jax.load(trained[1].workdir, model=f"{file}:wide")


@pytest.mark.slow
def test_a_subclass_of_pesto_trains_and_loads_with_no_warning(tmp_path):
    code = "from pesto_jax import stages\nclass Mine(stages.Pesto): pass"
    settings = SETTINGS | {"without": "DS", "layers": 1, "text_memory": True}
    result = pesto_jax.train(THREADS, tmp_path, model=in_a_cell(code)["Mine"], **settings)
    with warnings.catch_warnings(action="error"):
        detector = pesto_jax.load(tmp_path, model=in_a_cell(code)["Mine"])
    assert detector.predict(THREADS).equals(result.detector.predict(THREADS))
    # The stack was fitted again after training, and the logits that an upgrade compares are from after that.
    model = detector.models[0].model
    np.testing.assert_allclose(model._example_logits(), model.state.metadata["module"]["logits"], atol=1e-5)


@pytest.mark.slow
def test_a_notebooks_run_loads_after_a_variable_changes(tmp_path):
    code = CODE.replace("nn.Dense(self.classes)", "nn.Dense(self.classes, bias_init=nn.initializers.constant(seed))")
    cell = in_a_cell(f"seed = 1\n{code}")
    result = pesto_jax.train(THREADS, tmp_path, model=cell["Mine"], **SETTINGS)
    expected = result.detector.predict(THREADS)["p_rumour"]
    cell["seed"] = 2
    with pytest.raises(PestoError, match="runs no code by itself"):
        pesto_jax.load(tmp_path)
    with pytest.warns(UserWarning, match="may have changed since"):
        found = pesto_jax.load(tmp_path, model=cell["Mine"]).predict(THREADS)
    np.testing.assert_array_equal(found["p_rumour"], expected)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("absent.py:Mine", ("", ""), r"no file .*absent\.py"),
        ("mine.py", ("", ""), r"class too, as in .*mine\.py:MyModel"),
        ("mine.py:Min", ("", ""), r"Did you mean Mine\?"),
        ("mine.py:Mine", ("= 2.0", "= 1 / 0"), r"mine\.py failed at line 6: ZeroDivisionError"),
        ("mine.py:Mine", ("= 2.0", "= ("), "SyntaxError"),
        ("mine.py:Mine", ("posts.metadata", "metadata"), "failed at line 25: AttributeError"),
        ("mine.py:Mine", ("stages.thread_mean(posts, batch)", "posts"), r"logits of shape \(64, 2\).*needs shape"),
        ("mine.py:Mine", ("Dense(self.classes)", "Dense(7)"), "each of 2 classes"),
        ("mine.py:Mine", ("Part()(", "nn.BatchNorm(True)("), "keeps batch_stats"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_workdir_to_the_correction(file, name, edit, message):
    file.write_text(CODE.replace(*edit))
    with pytest.raises(PestoError, match=message):
        pesto_jax.train(THREADS, file.parent / "run", model=str(file.parent / name), **SETTINGS)
    assert not (file.parent / "run" / "config.json").exists()


def test_what_is_not_a_flax_module_is_refused():
    with pytest.raises(PestoError, match=r"flax\.linen\.Module, not <built-in function len>"):
        custom.resolve(len)
