"""Times a frozen encoder against transformers on PyTorch, on the same texts and the same kind of device.

Both sides tokenise, encode and pool; ours also fills an empty cache. Loading and compiling are left out. PyTorch gets
length-sorted batches, at whichever batch size and type is fastest. The last line printed is JSON.

Needs the encoders extra, torch and transformers.
"""

import functools
import json
import os
import tempfile
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import torch
import transformers
import tyro

from pesto_jax.encoders import Encoder, load_encoder
from pesto_jax.runtime import configure


def encode_uncached(encoder: Encoder, texts: list[str], max_tokens: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["PESTO_CACHE_DIR"] = empty
        return encoder.encode(texts, "mean", max_tokens)


@torch.inference_mode()
def encode_in_pytorch(model: Any, tokeniser: Any, texts: list[str], max_tokens: int, batch_size: int) -> np.ndarray:
    ids = tokeniser(texts, truncation=True, max_length=max_tokens)["input_ids"]
    order = np.argsort([-len(tokens) for tokens in ids])
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        batch = tokeniser.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt").to(model.device)
        mask = batch["attention_mask"][..., None]
        vectors[rows] = ((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).float().cpu().numpy()
    return vectors


def main(
    table: Path,
    /,
    column: str = "text",
    encoder: str = "FacebookAI/xlm-roberta-base",
    texts: int = 128,
    max_tokens: int = 256,
    batch_sizes: tuple[int, ...] = (4, 16),
    repeats: int = 2,
    bf16: bool = True,
) -> None:
    """Prints texts a second for both implementations.

    Args:
        table: A CSV file with a column of texts.
        column: That column's name.
        encoder: A Hugging Face name or a folder.
        texts: How many distinct texts to draw from the table, with a fixed seed.
        max_tokens: Where texts are cut.
        batch_sizes: The batch sizes to try in PyTorch.
        repeats: The implementations take this many turns each, and the fastest turn counts.
        bf16: Try PyTorch in bfloat16 too. Turn this off on a CPU that only emulates it.
    """
    configure()
    cells = pd.read_csv(table, dtype=str)[column].dropna()
    distinct = cells.map(lambda text: unicodedata.normalize("NFC", text).strip()).drop_duplicates()
    sample = distinct.sample(frac=1, random_state=0).head(texts).tolist()
    ours = load_encoder(encoder)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    tokeniser = transformers.AutoTokenizer.from_pretrained(ours.folder)
    runs: dict[str, Callable[[], np.ndarray]] = {"ours": functools.partial(encode_uncached, ours, sample, max_tokens)}
    for dtype in ("float32", "bfloat16") if bf16 else ("float32",):
        model = transformers.AutoModel.from_pretrained(ours.folder, add_pooling_layer=False, dtype=dtype).to(device)
        for size in batch_sizes:
            runs[f"pytorch_{dtype}_{size}"] = functools.partial(
                encode_in_pytorch, model, tokeniser, sample, max_tokens, size
            )
    vectors = {name: run() for name, run in runs.items()}  # compiles every shape
    speeds = dict.fromkeys(runs, 0.0)
    for name, run in list(runs.items()) * repeats:
        start = time.perf_counter()
        run()
        speeds[name] = max(speeds[name], len(sample) / (time.perf_counter() - start))
    report = {
        "encoder": encoder,
        "backend": jax.default_backend(),
        "texts": len(sample),
        "tokens": sum(map(len, ours.tokenise(sample, max_tokens))),
        "texts_per_second": {name: round(speed, 2) for name, speed in speeds.items()},
        "ratio": round(speeds["ours"] / max(speed for name, speed in speeds.items() if name != "ours"), 2),
        "largest_difference": {name: float(abs(each - vectors["ours"]).max()) for name, each in vectors.items()},
    }
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main)
