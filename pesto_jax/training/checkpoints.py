"""States on disk, through Orbax."""

import logging
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from pesto_jax.errors import PestoError
from pesto_jax.training.job import State

FORMAT_VERSION = 1


def _manager(folder: Path, **options: bool) -> ocp.CheckpointManager:
    """One that waits for no other host: a single process saves and loads whole arrays."""
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax warns of matters that no user can act on
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix=str(me))
    settings = ocp.CheckpointManagerOptions(
        max_to_keep=1, create=False, enable_async_checkpointing=False, multiprocessing_options=alone, **options
    )
    folder = folder.resolve()
    # Orbax finds OCDBT's parts with an unescaped glob, so under a path with "[" it would save what it cannot read.
    arrays = ocp.PyTreeCheckpointHandler(use_ocdbt="[" not in str(folder), multiprocessing_options=alone)
    about = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
    return ocp.CheckpointManager(folder, options=settings, item_handlers={"arrays": arrays, "about": about})


def save(folder: Path, step: int, state: State) -> None:
    """Replaces the folder's checkpoint. The old one goes only when the new one is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays = ocp.args.PyTreeSave(jax.tree.map(np.asarray, state.arrays))
    about = ocp.args.JsonSave(state.about | {"format_version": FORMAT_VERSION})
    with _manager(folder, cleanup_tmp_directories=True) as manager:
        manager.save(step, args=ocp.args.Composite(arrays=arrays, about=about), force=True)


def restore(folder: Path) -> State | None:
    """The folder's checkpoint, if it has a whole one."""
    if not folder.is_dir():
        return None
    try:
        with _manager(folder) as manager:
            step = manager.latest_step()
            if step is None:
                return None
            about = manager.restore(step, args=ocp.args.Composite(about=ocp.args.JsonRestore()))["about"]
            version = about.pop("format_version")
            if version <= FORMAT_VERSION:
                arrays = manager.restore(step, args=ocp.args.Composite(arrays=ocp.args.PyTreeRestore()))["arrays"]
                return State(arrays, about)
    except Exception as error:  # Orbax and TensorStore report damage with many types, bare Exception among them
        cause = str(error).partition("\n")[0][:200]
        raise PestoError(f"The checkpoint in {folder} cannot be read: {cause}") from error
    raise PestoError(
        f"{folder} is in checkpoint format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade pesto-jax."
    )
