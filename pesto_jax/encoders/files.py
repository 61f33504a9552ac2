"""Finds an encoder's files, in a folder or on the Hugging Face Hub."""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from pesto_jax.encoders import tokenisers, weights
from pesto_jax.encoders.extra import require
from pesto_jax.errors import PestoError


def locate(name_or_folder: str | os.PathLike[str], revision: str | None) -> tuple[str, str | None, Path]:
    """The name and revision that find these files again from any working directory, and the folder that has them."""
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        return str(folder.resolve()), None, folder.resolve()
    if not isinstance(name_or_folder, str) or folder.is_absolute() or folder.exists() or name_or_folder[0] == ".":
        raise PestoError("it is not a folder. Name the folder that holds config.json.")
    folder = _download(name_or_folder, revision, ["config.json", weights.SAFETENSORS, *tokenisers.FILES])
    if not (folder / weights.SAFETENSORS).exists():
        _download(name_or_folder, folder.name, [weights.TORCH_FILE])
    return name_or_folder, folder.name, folder


def _download(name: str, revision: str | None, files: list[str]) -> Path:
    hub = require("huggingface_hub")
    # The delay hides the bar when everything is already on disk.
    bar = require("huggingface_hub.utils").tqdm
    delayed = type("Delayed", (bar,), {"__init__": functools.partialmethod(bar.__init__, delay=2)})
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=files, tqdm_class=delayed))
    except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise PestoError(
            f"it is not a folder, and the Hugging Face Hub did not supply it ({cause}). "
            "Check the name and the connection, or download the model and name its folder."
        ) from error


def stamps(files: Iterable[Path]) -> list[tuple[int, int]]:
    return [(path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def digest(files: Iterable[Path]) -> str:
    """Depends on the files' names and contents, and not on where they are."""
    whole = hashlib.sha256()
    for path in sorted(files, key=lambda path: path.name):
        with path.open("rb") as file:
            whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
