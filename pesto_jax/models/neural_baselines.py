"""The neural baselines of PESTO's tables. Their default settings are in `config.MODEL_DEFAULTS`."""

from pesto_jax.models.network import NetworkModel
from pesto_jax.networks.bigcn import BiGCN
from pesto_jax.networks.dcm import DCM
from pesto_jax.networks.ppc import PPC
from pesto_jax.networks.rvnn import RvNN


class _Baseline(NetworkModel):
    def reads(self, kind: str) -> bool:
        return kind == "tree" or kind in self.needs


class RvnnModel(_Baseline):
    architecture, needs = RvNN, ("source text",)


class PpcModel(_Baseline):
    architecture, needs = PPC, ("account counts",)


class BigcnModel(_Baseline):
    architecture, needs = BiGCN, ("source text",)


class DcmModel(_Baseline):
    architecture, needs = DCM, ("source text",)
