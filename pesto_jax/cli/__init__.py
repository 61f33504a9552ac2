"""The `pesto` command: its flags, what it prints, its exit status, and all set-up of the process.

Each subcommand is a module with `add_flags(parser)` and `run(**flags)`. It imports the rest of the package inside
`run`, so that help is instant.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from pesto_jax import __version__
from pesto_jax.cli.flags import Parser, mistakes_in
from pesto_jax.cli.stopping import stoppable
from pesto_jax.cli.terminal import in_plain_words, printable, show_warning
from pesto_jax.config import check_name
from pesto_jax.errors import PestoError
from pesto_jax.runtime import allocator

COMMANDS = {
    "train": "train and test a model",
    "compare": "train and test several models on the same folds",
    "predict": "score threads with a trained model",
    "evaluate": "test a trained model on other labelled threads",
    "explain": "write a page that shows what moved a thread's score",
    "stance": "say which replies support, deny or question a claim, with no training",
    "inspect": "count what a data set holds, and what was repaired",
    "export": "write threads as a CSV, TSV, JSON Lines or Parquet table",
}
_RESUMABLE = "train", "compare"


def main(arguments: Sequence[str] | None = None) -> None:
    first, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    command = _chosen_command(first)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows a pipe cannot take every script's labels
    advice = " The same command resumes." if command in _RESUMABLE else ""
    try:
        with stoppable(advice), warnings.catch_warnings():
            warnings.showwarning = show_warning
            _run(command, rest)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except PestoError as error:
        sys.exit(printable(f"pesto: {error}"))
    except OSError as error:
        sys.exit(printable(f"pesto: {in_plain_words(error)}"))
    except MemoryError:
        sys.exit("pesto: There is not enough memory for this.")


def _chosen_command(argument: str) -> str:
    """Exits after --help, --version or a mistake."""
    parser = Parser("pesto", description="Rumour detection in social-media threads.")
    parser.add_argument("--version", action="version", version=f"pesto {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    if argument in ("help", "-h", "--help", "--version"):
        parser.parse_args(["--help" if argument == "help" else argument])
    with mistakes_in(parser.prog):
        return check_name("command", argument, COMMANDS)


def _run(name: str, arguments: Sequence[str]) -> None:
    command = import_module(f"{__name__}.{name}")
    parser = Parser(f"pesto {name}", description=command.__doc__)
    command.add_flags(parser)
    flags = parser.typed_flags(arguments)
    allocator.keep_freed_memory()  # the commands that need JAX set up the rest of the process too
    allocator.collect_garbage_seldom()
    if name not in _RESUMABLE:
        atexit.register(gc.freeze)  # or a short job would wait for a last search for garbage
    command.run(**flags)
