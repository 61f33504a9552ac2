"""The threads that speed is measured on, and the flags that choose them."""

import argparse
import zlib
from typing import Any

import numpy as np

from pesto_jax import Threads, load_threads

VOCABULARY = 20_000
MAX_TOKENS = 48
BATCH_SIZE = 16
FILTERS = 64
FEED_FORWARD = 256


def flags(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--data_dir")
    parser.add_argument("--threads", type=int, default=128, help="those whose ids have the lowest CRC-32")
    parser.add_argument("--max_posts", type=int, default=0, help="0 reads whole threads")
    return parser


def load(args: argparse.Namespace) -> tuple[Threads, Threads]:
    """The threads to time, and the whole set."""
    threads = load_threads(args.dataset, args.data_dir).until(posts=args.max_posts or None, keep_counts=True)
    order = np.argsort([zlib.crc32(thread.encode()) for thread in threads.ids], kind="stable")
    return threads[order[: args.threads]], threads


def rates(
    args: argparse.Namespace, threads: Threads, training_seconds: float, scoring_seconds: float
) -> dict[str, Any]:
    return {
        "dataset": args.dataset,
        "posts_per_thread": round(float(threads.sizes.mean()), 1),
        "train_threads_per_s": round(len(threads) / training_seconds, 1),
        "score_threads_per_s": round(len(threads) / scoring_seconds, 1),
    }
