"""Times pesto-jax and the PyTorch yardstick in turn, and prints the medians and their ratios as a Markdown table."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

WORKLOADS = {
    "twitter15": ["--threads=64"],
    "gossipcop": ["--threads=256", "--max_posts=512"],
    "pheme": ["--threads=1024"],
    # The rest were not tuned on.
    "twitter16": ["--threads=64"],
    "politifact": ["--threads=96", "--max_posts=512"],
    "pheme_follows": ["--threads=128"],
    "demo": ["--threads=256"],
}
RATES = "train_threads_per_s", "score_threads_per_s"


def measure(script: str, flags: list[str]) -> dict[str, float]:
    done = subprocess.run([sys.executable, Path(__file__).with_name(script), *flags], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{script} failed.")
    print(script, *flags, last_line := done.stdout.splitlines()[-1], file=sys.stderr)
    return json.loads(last_line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", choices=WORKLOADS, default=list(WORKLOADS)[:3])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu", help="the yardstick's; JAX finds its own")
    parser.add_argument("--no_bf16", action="store_true", help="for a CPU that only emulates bfloat16")
    args = parser.parse_args()
    print("| Workload | Train | PyTorch | Ratio | Score | PyTorch | Ratio |\n|---|---|---|---|---|---|---|")
    for dataset in args.datasets:
        flags = [f"--dataset={dataset}", *WORKLOADS[dataset]]
        theirs = [*flags, f"--device={args.device}"]
        sides = [("benchmark.py", flags), ("yardstick.py", theirs), ("yardstick.py", [*theirs, "--bf16"])]
        turns = [[measure(*side) for side in sides[: 3 - args.no_bf16]] for _ in range(args.repeats)]
        cells = [f"`{' '.join(flags)}`"]
        for rate in RATES:
            ours, *others = (median(turn[rate] for turn in side) for side in zip(*turns, strict=True))
            cells += [f"{ours:,.1f}", f"{max(others):,.1f}", f"{ours / max(others):.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
