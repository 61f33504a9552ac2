"""States on disk or in a bucket, through Orbax's CheckpointManager. A folder holds one, under its step's number."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pesto_jax.errors import PestoError
from pesto_jax.storage import checksums, files
from pesto_jax.storage.paths import as_path, files_under, in_bucket
from pesto_jax.storage.silence import absl_silenced
from pesto_jax.storage.state import State

with absl_silenced():
    import orbax.checkpoint as ocp

FORMAT_VERSION = 2
_TRIES_TO_REMOVE, _SECONDS_FOR_WRITES = 10, 0.5
# The item that holds the metadata. Every release looks for the format's version under this name.
_METADATA = "about"


def save(folder: Path, step: int, state: State) -> None:
    """Replaces the folder's checkpoint with that of a later step. The old one goes only when the new one is whole."""
    items = {
        "arrays": ocp.args.PyTreeSave(jax.tree.map(np.asarray, state.arrays)),
        _METADATA: ocp.args.JsonSave(state.metadata | {"format_version": FORMAT_VERSION}),
    }
    try:
        with absl_silenced(), _manager(folder, writing=True) as manager:
            manager.save(step, args=ocp.args.Composite(**items), force=True)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        if not in_bucket(folder):
            _remove_unfinished(folder)
        raise PestoError(
            f"A checkpoint cannot be written in {folder}: {_cause(error)}. "
            "What was saved before is kept, and the same command resumes from it."
        ) from error


def _remove_unfinished(folder: Path) -> None:
    """It would keep the disk full. Writes that are still under way make it again, and nothing can wait for them."""
    for _ in range(_TRIES_TO_REMOVE):
        if not (unfinished := list(folder.glob(f"*{ocp.path.atomicity.TMP_DIR_SUFFIX}*"))):
            return
        for each in unfinished:
            shutil.rmtree(each, ignore_errors=True)
        time.sleep(_SECONDS_FOR_WRITES)


def find(folder: Path) -> Path | None:
    """The folder's checkpoint, if it has one, checked but not loaded."""
    with absl_silenced(), _manager(folder) as manager:
        step = manager.latest_step()
    if step is None:
        return None
    checkpoint = folder / str(step)
    try:
        version = int(_metadata(checkpoint)["format_version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{step}/{_METADATA}/metadata cannot be read") from error
    if version > FORMAT_VERSION:
        raise PestoError(
            f"{folder} is in checkpoint format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pesto-jax."
        )
    # Orbax would load most flipped bits as other numbers, and a missing array as zeros.
    if changed := checksums.changed(checkpoint):
        raise _damaged(folder, f"{checksums.name_in(folder, changed[0])} is missing or has changed")
    return checkpoint


def restore(folder: Path) -> State | None:
    """The state as it was saved. `metadata["format_version"]` tells the caller whether to migrate it."""
    if not (checkpoint := find(folder)):
        return None
    try:
        with absl_silenced(), _manager(folder) as manager:
            restored = manager.restore(int(checkpoint.name), args=ocp.args.Composite(arrays=ocp.args.PyTreeRestore()))
    except Exception as error:  # Orbax and TensorStore report damage with many types, bare Exception among them
        raise _damaged(folder, f"it cannot be read ({_cause(error)})") from error
    return State(restored["arrays"], _metadata(checkpoint))


class _OnDisk(ocp.path.atomicity.AtomicRenameTemporaryPath):
    """Commits as Orbax does, by a rename, but only once the files have their checksums."""

    async def finalize(self) -> None:
        written, final = as_path(self.get()), as_path(self.get_final())
        _mark_complete(written)
        _seal(written, final.name)
        written.rename(final)


class _InBucket(ocp.path.atomicity.CommitFileTemporaryPath):
    """A bucket cannot rename a folder, so there the mark commits it."""

    async def finalize(self) -> None:
        written = as_path(self.get())
        _seal(written, written.name)
        _mark_complete(written)


def _mark_complete(folder: Path) -> None:
    """Orbax's own mark holds the full path, and so often the user's name."""
    (folder / ocp.path.atomicity.COMMIT_SUCCESS_FILE).write_bytes(b"Complete.")


def _seal(folder: Path, name: str) -> None:
    if name.isdecimal():  # a whole step, and not one of its items
        contents = files_under(folder)
        for file in contents:
            files.sync(file)
        checksums.seal(folder, contents)


def _manager(folder: Path, *, writing: bool = False) -> ocp.CheckpointManager:
    """One that waits for no other host: a single process saves and loads whole arrays."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix=str(me))
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        create=False,
        cleanup_tmp_directories=writing,
        enable_async_checkpointing=False,
        lightweight_initialize=True,  # so that a damaged file is reported by `find`, and by its name
        multiprocessing_options=alone,
        temporary_path_class=_InBucket if in_bucket(folder) else _OnDisk,
    )
    absolute = str(folder if in_bucket(folder) else folder.resolve())
    handlers = {
        # Orbax finds OCDBT's parts with an unescaped glob, so under a path with "[" it would save what it cannot read.
        "arrays": ocp.PyTreeCheckpointHandler(use_ocdbt="[" not in absolute, multiprocessing_options=alone),
        _METADATA: ocp.JsonCheckpointHandler(multiprocessing_options=alone),
    }
    return ocp.CheckpointManager(absolute, options=options, item_handlers=handlers)


def _metadata(checkpoint: Path) -> dict[str, Any]:
    return json.loads((checkpoint / _METADATA / "metadata").read_bytes())


def _damaged(folder: Path, how: str) -> PestoError:
    return PestoError(
        f"The checkpoint in {folder} is damaged: {how}. Put back a copy, or delete that folder and train with the "
        "same command, which makes it again."
    )


def _cause(error: Exception) -> str:
    """The system's own words, which TensorStore buries among paths and source lines."""
    buried = re.search(r": ([^:]+) \[os_error_code", str(error))
    return getattr(error, "strerror", None) or (buried[1] if buried else str(error).partition("\n")[0][:200])
