"""How a network's work is cut up for the hardware, and how pairs of CPU devices share it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from pesto_jax.runtime import cpus
from pesto_jax.runtime.devices import AXIS

_FIRST_GPU_WITH_BFLOAT16 = 8.0  # NVIDIA's compute capability: an A100 or an L4 has it, and a T4 does not
_LEAST_WIDTH_FOR_BFLOAT16 = 128  # on a CPU, converting narrower layers costs what their products save


class Tiling(NamedTuple):
    """A CPU loops over pieces that fit its cache. An accelerator takes all of them at once, as a few large products."""

    posts: int  # the side of an attention tile; a batch's rows are a multiple of it
    tokens: int | None  # how many a text layer's loop takes at a time; None for all at once
    rows: int  # a comfortable batch for one device
    paired: bool = False  # whether, under pmap, pairs of devices may share their attention
    tiles: int = 0  # the most attention tiles that are done as one batch; 0 to loop over them
    dtype: DTypeLike = jnp.float32  # of the large matrix products
    threads: int | None = None  # the most that a device scores at once, if each takes much memory

    @property
    def batched(self) -> bool:
        return self.tiles > 0

    @property
    def precision(self) -> str | None:
        """For float32 products, which a TPU or a GPU would round. A CPU does not, and is slower if told not to."""
        return "highest" if self.batched else None

    def is_large(self, rows: int) -> bool:
        """A CPU's large batch has long threads, which repay a larger tile."""
        return not self.batched and rows > self.rows and rows % (2 * self.posts) == 0

    def for_rows(self, rows: int) -> "Tiling":
        """Only the largest batches' attention repays the copying that sharing it with a partner takes."""
        posts = 2 * self.posts if self.is_large(rows) else self.posts
        return self._replace(posts=posts, paired=self.paired and self.is_large(rows) and rows >= 2 * self.rows)

    def round_up(self, rows: int) -> int:
        step = self.posts if rows <= (2 if self.batched else 1) * self.rows else 2 * self.posts
        return -(-int(rows) // step) * step

    def for_training(self, width: int) -> "Tiling":
        """A CPU trains a wide network in bfloat16 if it can. It scores in float32, so that verdicts are exact."""
        if self.batched:
            return self
        rounds = width >= _LEAST_WIDTH_FOR_BFLOAT16 and cpus.has_bfloat16() and not _asks_for_float32()
        return self._replace(paired=can_pair(), dtype=jnp.bfloat16 if rounds else self.dtype)


CPU = Tiling(posts=64, tokens=256, rows=1024)
GPU = Tiling(posts=64, tokens=None, rows=8192, tiles=8192, dtype=jnp.bfloat16)
TPU = GPU._replace(posts=128, tiles=2048)  # the side of its matrix unit


def tiling_for(backend: str | None = None) -> Tiling:
    """For the devices in use, or for a backend by its name, which is then not started."""
    tiling = {"cpu": CPU, "tpu": TPU}.get(backend or jax.default_backend(), GPU)
    if _asks_for_float32() or (backend is None and lacks_bfloat16(jax.local_devices()[0])):
        return tiling._replace(dtype=jnp.float32)
    return tiling


def _asks_for_float32() -> bool:
    return jax.config.jax_default_matmul_precision in ("highest", "float32")


def lacks_bfloat16(device: jax.Device) -> bool:
    capability = getattr(device, "compute_capability", "")  # such as "7.5" from NVIDIA, and "gfx942" from AMD
    return capability[:1].isdigit() and float(capability) < _FIRST_GPU_WITH_BFLOAT16


def can_pair() -> bool:
    """Swapping is a copy between one host's CPU devices, and anywhere else a transfer."""
    return jax.default_backend() == "cpu" and jax.process_count() == 1 and jax.local_device_count() % 2 == 0


@jax.custom_vjp
def swap_with_partner(halves: jax.Array) -> jax.Array:
    """Of two paired devices, the first ends with both their `halves[0]`, and the second with both their `halves[1]`."""
    theirs = 1 - jax.lax.axis_index(AXIS) % 2
    partners = [(device, device ^ 1) for device in range(jax.local_device_count())]
    received = jax.lax.ppermute(jax.lax.dynamic_index_in_dim(halves, theirs), AXIS, partners)
    return jax.lax.dynamic_update_index_in_dim(halves, received, theirs, 0)


swap_with_partner.defvjp(lambda halves: (swap_with_partner(halves), None), lambda _, d: (swap_with_partner(d),))
