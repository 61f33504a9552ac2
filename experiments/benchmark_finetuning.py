"""Times an epoch of --finetune against fine-tuning the same layers with transformers on PyTorch, and prints JSON.

Ours is the whole training step, with PESTO and its linear stack. PyTorch's has only the encoder and a linear head, and
pads each batch to its own longest text. Both leave the word table frozen. Compiling and tokenising are left out.

Needs torch and transformers.
"""

import json
from collections.abc import Callable
from functools import partial

import benchmark
import jax
import torch
import transformers
import tyro
import workload

from pesto_jax import Config, Threads
from pesto_jax.encoders.trainable import TextReader
from pesto_jax.runtime import configure
from pesto_jax.runtime.tiling import tiling_for


def pytorch_epoch(reader: TextReader, threads: Threads, batch_size: int, *, bfloat16: bool) -> Callable[[], None]:
    device, folder = "cuda" if jax.default_backend() == "gpu" else "cpu", reader.encoder.folder
    model = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False, num_hidden_layers=reader.layers)
    model.to(device).train().get_input_embeddings().requires_grad_(False)
    head = torch.nn.Linear(model.config.hidden_size, 2, device=device)
    learned = [each for each in (*model.parameters(), *head.parameters()) if each.requires_grad]
    optimiser = torch.optim.Adam(learned, lr=2e-5, fused=True)

    tokenise = partial(transformers.AutoTokenizer.from_pretrained(folder), padding=True, return_tensors="pt")
    texts = threads.table["source_text"].tolist()
    batches = [
        tokenise(texts[start : start + batch_size], truncation=True, max_length=reader.length).to(device)
        for start in range(0, len(texts), batch_size)
    ]

    def epoch() -> None:
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                logits = head(model(**batch).last_hidden_state[:, 0])
            loss = -logits.float().log_softmax(1)[:, 0].mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()  # waits for the device

    return epoch


def main(
    dataset: str = "pheme",
    threads: int = 128,
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    repeats: int = 2,
    bf16: bool = True,
) -> None:
    """Prints threads a second for both implementations.

    Args:
        dataset: A name or a path. Only its sources are read.
        threads: How many to train on.
        encoder: A Hugging Face name or a folder.
        repeats: The implementations take this many turns each, and the fastest turn counts.
        bf16: Try PyTorch in bfloat16 too. Turn this off on a CPU that only emulates it.
    """
    configure()
    config = Config(finetune=True, encoders=encoder, split="random")
    sample, _ = workload.Workload(dataset, threads, max_posts=1).load()
    training = benchmark.training_for(sample, sample, tiling_for(), config)
    reader = training.featuriser.source_tokens
    assert isinstance(reader, TextReader)
    theirs = partial(pytorch_epoch, reader, sample, config.batch_size)
    epochs: dict[str, Callable[[], None]] = {"ours": partial(benchmark.train, training)}
    epochs["pytorch_float32"] = theirs(bfloat16=False)
    if bf16:
        epochs["pytorch_bfloat16"] = theirs(bfloat16=True)

    speeds = dict.fromkeys(epochs, 0.0)
    for name, epoch in list(epochs.items()) * repeats:
        speeds[name] = max(speeds[name], round(workload.rate(sample, epoch), 1))
    ratio = speeds["ours"] / max(speed for name, speed in speeds.items() if name != "ours")
    print(json.dumps({"tokens": reader.length, "threads_per_second": speeds, "ratio": round(ratio, 2)}))


if __name__ == "__main__":
    tyro.cli(main)
