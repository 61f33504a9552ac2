"""The README and the manual: their commands and Python blocks run, their links resolve and their flags exist."""

import argparse
import functools
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from string import Template
from unittest.mock import MagicMock

import pandas as pd
import pytest
import tyro

import pesto_jax
from pesto_jax import cli
from pesto_jax.cli.flags import Parser
from pesto_jax.config import Config
from pesto_jax.data import load_threads, loading
from pesto_jax.models import check_settings, custom, is_custom, model_named
from pesto_jax.runs import run as runs
from tests.conftest import SHORT
from tests.data.invented import write
from tests.data.invented_responses import save, sky_post

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# A command that matches has only its flags parsed, and a Python block only its syntax and imports checked.
NOT_RUN = {
    r"experiments/weekly\.py": "trains five models on PHEME",
    "JAX_COORDINATOR_ADDRESS": "needs several hosts",
    "gs://": "needs a bucket, and tests/storage/test_buckets.py runs such commands against a stand-in",
    r"--models?=\S*nlpbk|--encoders|--finetune|load_encoder\(": "downloads an encoder",
    r"experiments/(benchmark_encoder|benchmark_finetuning|side_by_side|yardstick)\.py": "needs PyTorch",
    r"experiments/(accuracy|nlpbk_table|reproduce)\.py": "trains for an hour or more",
    r"experiments/train_stance\.py": "downloads RumourEval, and test_train_stance.py runs it on an invented one",
    "--reader": "needs what that command writes",
    r"experiments/(benchmark|faithfulness|latency|scale)\.py": "measures a full-sized model",
    r"tfds\.data_source": "downloads a release, and tests/data/test_builders.py runs it on an invented one",
    r"experiments/transfer\.py": "needs the finished runs of accuracy.py",
    r"experiments/on_device\.py": "needs PyTorch and an accelerator",
    r"experiments/kill_and_resume\.py": "starts over twenty processes",
}
NEEDING_PYTORCH = "torch", "torch.nn", "torch.nn.functional", "torch_batches", "torch_model", "transformers"
OTHER_TOOLS_FLAGS = {"--logdir"}


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page):
    return [(language, textwrap.dedent(code)) for language, code in FENCE.findall(page.read_text("utf-8"))]


def commands(block):
    """Each of this project's commands in a shell block: as written, and as its program and arguments."""
    variables = {}
    for line in block.replace("\\\n", " ").splitlines():
        if assigned := re.fullmatch(r"(?:export )?(\w+)=(\S+)", line):
            variables[assigned[1]] = assigned[2].strip("\"'")
        for written in re.split(r"&&|[;|]", re.sub(r"(^|\s)#.*", "", Template(line).safe_substitute(variables))):
            if found := re.search(r"(?:^|[\s/])(pesto|experiments/\w+\.py)((?:\s[^>]*)?)(?:>|$)", written):
                yield written.strip(), [found[1], *shlex.split(found[2])]


def is_run(written):
    return not any(re.search(pattern, written) for pattern in NOT_RUN)


def call(program, *arguments):
    if program == "pesto":
        return cli.main(arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [program, *arguments])
        patch.setattr(sys, "path", [str(ROOT / "experiments"), *sys.path])
        return runpy.run_path(str(ROOT / program), run_name="__main__")


class Parsed(BaseException):
    pass


def parse(program, *arguments):
    """Calls the program, and stops it as soon as its own parser has accepted the arguments."""
    tyro_cli, parse_args, typed_flags = tyro.cli, argparse.ArgumentParser.parse_args, Parser.typed_flags

    def stop(*_, **__):
        raise Parsed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed):
        if program in ("pesto", "experiments/run.py"):
            patch.setattr(Parser, "typed_flags", lambda *given: stop(typed_flags(*given)))
        else:
            patch.setattr(tyro, "cli", lambda main, **options: tyro_cli(functools.wraps(main)(stop), **options))
            patch.setattr(argparse.ArgumentParser, "parse_args", lambda *given: stop(parse_args(*given)))
            for name in NEEDING_PYTORCH if "torch" in (ROOT / program).read_text("utf-8") else ():
                patch.setitem(sys.modules, name, MagicMock())
        call(program, *arguments)


@pytest.fixture(scope="module")
def invented_files(tmp_path_factory):
    """The files that the docs name."""
    folder = tmp_path_factory.mktemp("invented")
    pesto_jax.export_threads("demo", folder / "posts.csv")
    posts = pd.read_csv(folder / "posts.csv", dtype=str, keep_default_na=False)
    posts.assign(body=posts["text"], verdict=posts["label"]).to_csv(folder / "posts.csv", index=False)
    write(folder / "labelled.csv", "text,label\nThe pier has moved,rumour\nThe pier is open,non-rumour\n")
    headings = "id,post_message,timestamp_post,num_like_post,num_share_post"
    write(folder / "ReINTEL/public_test.csv", f"{headings}\n1,con mèo bay,1585000000,3,0\n2,trời mưa,1585000060,0,1\n")
    for name in "thread.json", "threads/pier.json":
        save(folder / name, {"thread": sky_post(1, replies=[sky_post(2, 1)])})
    return folder


@pytest.fixture(scope="module")
def finished(demo_run):
    return {("demo", "pesto", None): demo_run.workdir}


@pytest.fixture
def scratch(invented_files, finished, stand_in, tmp_path, monkeypatch):
    """A folder in which every data set is the synthetic one, every run is small, and Bluesky is a stand-in."""
    train, open_named = runs.train, loading.open_named

    def train_small(threads, workdir=None, *, data_dir=None, model="pesto", **settings):
        """The settings are checked, then give way to those that other tests compile. Each run is trained once."""
        name = custom.resolve(model).name if is_custom(model) else model
        config, threads = Config(model=name, **settings), load_threads(threads)
        check_settings(config)
        key = threads.name, name, config.init_from
        workdir = Path(workdir or f"runs/{len(list(Path().glob('runs/*')))}").resolve()
        if key in finished and not workdir.exists():
            shutil.copytree(finished[key], workdir)
        short = SHORT if "epochs" in model_named(name).settings_read(config) else {}
        result = train(threads, workdir, model=model, init_from=config.init_from, **short)
        if not config.init_from and not is_custom(model):
            finished.setdefault(key, workdir)
        return result

    monkeypatch.chdir(shutil.copytree(invented_files, tmp_path / "scratch"))
    monkeypatch.setattr(loading, "open_named", lambda name, data_dir: open_named("demo", data_dir))
    monkeypatch.setattr(runs, "train", train_small)


def run_command(program, arguments, trained):
    if arguments[0] in ("predict", "evaluate", "explain") and not Path(arguments[1]).exists():
        shutil.copytree(trained, arguments[1])  # another page made it
    if arguments[0] == "explain":
        thread = f"--thread={load_threads(arguments[2]).ids[0]}"
        arguments = [thread if word.startswith("--thread=") else word for word in arguments]
    try:
        call(program, *arguments)
    except SystemExit as stop:
        assert not stop.code, shlex.join([program, *arguments])
    for word in arguments:
        assert not word.startswith(("--output=", "--workdir=")) or Path(word.partition("=")[2]).exists()


def run_python(code, page, names):
    compiled = compile(code, page.name, "exec")
    if file := re.match(r"# (\w+\.py)\n", code):
        write(Path(file[1]), code)
    exec(compiled if is_run(code) else "\n".join(re.findall(r"^(?:from|import) .*", code, re.MULTILINE)), names)


@pytest.mark.slow
@each_page([page for page in PAGES if page.name != "desk.md"])  # test_desk.py runs that, and fills in its sheets
def test_the_commands_and_python_blocks_run_in_order(page, scratch, demo_run):
    names = {"__name__": "__main__", "pesto_jax": pesto_jax}
    names["frame"] = pd.DataFrame({"body": ["The pier has moved"], "verdict": ["rumour"]})
    for language, code in blocks(page):
        if language == "python":
            run_python(code, page, names)
            continue
        for written, (program, *arguments) in commands(code):
            if is_run(written):
                assert program in ("pesto", "experiments/run.py"), f"Say in NOT_RUN why {program} cannot run here."
                run_command(program, arguments, demo_run.workdir)
            else:
                parse(program, *arguments)


def test_commands_are_found_however_they_are_written():
    block = """
NAMES=a,b
pip install pesto-jax && .venv/bin/pesto train --dataset=demo \\
    --encoders=$NAMES   # pesto export
A=1 time -v python experiments/scale.py --dataset "my posts.csv" > out.json
"""
    assert [words for _, words in commands(textwrap.dedent(block))] == [
        ["pesto", "train", "--dataset=demo", "--encoders=a,b"],
        ["experiments/scale.py", "--dataset", "my posts.csv"],
    ]
    found = {words[1] for page in PAGES for _, code in blocks(page) for _, words in commands(code) if words[1:]}
    assert found >= cli.COMMANDS.keys()


@pytest.mark.parametrize(
    "command",
    ["pesto train --dataset=demo --epoch=1", "experiments/scale.py --steps=1", "experiments/reproduce.py --fully"],
)
def test_a_command_that_is_only_parsed_can_still_fail(command):
    with pytest.raises(SystemExit, match="2"):
        parse(*command.split())


@pytest.mark.slow
def test_every_flag_that_is_named_exists(capsys):
    scripts = [path for path in ROOT.glob("experiments/*.py") if '== "__main__"' in path.read_text("utf-8")]
    programs = [["pesto", name] for name in cli.COMMANDS] + [[f"experiments/{path.name}"] for path in scripts]
    for program in programs:
        with pytest.raises(SystemExit, match="0"):
            parse(*program, "--help")
    helps = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    known = {"--help", *OTHER_TOOLS_FLAGS, *re.findall(r"(?:^\W{1,2}|, (?=--no_))(--\w+)", helps, re.MULTILINE)}
    named = {
        (page.name, flag)
        for page in [*PAGES, *ROOT.glob("colab/*.ipynb")]
        for flag in re.findall(r"(?<![\w-])--[a-z]\w*", page.read_text("utf-8"))
    }
    assert not ", ".join(sorted(f"{flag} in {page}" for page, flag in named if flag not in known))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page([*PAGES, ROOT / "CHANGELOG.md"])
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", page.read_text("utf-8"))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
