"""Trains and tests a model: `python experiments/run.py --dataset=gossipcop` is `pesto train --dataset=gossipcop`."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    sys.path.insert(0, str(CHECKOUT))
    try:
        from pesto_jax.cli import main

        main(["train", *sys.argv[1:]])
    except ModuleNotFoundError as error:
        install = f'"{sys.executable}" -m pip install -e "{CHECKOUT}"'
        sys.exit(f"{error.name} is not installed. Install what pesto-jax needs with:\n  {install}")
