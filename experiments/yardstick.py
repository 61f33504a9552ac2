"""Threads a second for a tuned PyTorch PESTO, as JSON: the counterpart of benchmark.py. Batching is not timed.

It needs torch and torch_geometric, which the `yardstick` extra installs.
"""

import json
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import workload
from torch_batches import Thread, collate
from torch_model import Pesto


def main() -> None:
    parser = workload.flags(__doc__)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    chosen, _ = workload.load(args)
    threads, size = [Thread.of(thread) for thread in chosen], workload.BATCH_SIZE
    torch.set_default_device(args.device)
    batches = [collate(threads[first : first + size]) for first in range(0, len(threads), size)]
    model = Pesto(workload.FILTERS, workload.FEED_FORWARD)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def forward(batch: dict[str, Any]) -> torch.Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            return model(batch)

    def train(batch: dict[str, Any]) -> torch.Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(batch), batch["label"])
        loss.backward()
        optimizer.step()
        return loss

    def seconds(step: Callable[[dict[str, Any]], torch.Tensor]) -> float:
        step(batches[0]).sum().item()
        start = time.perf_counter()
        for batch in batches:
            step(batch).sum().item()
        return time.perf_counter() - start

    training = seconds(train)
    model.eval()
    print(json.dumps(workload.rates(args, chosen, training, seconds(torch.inference_mode()(forward)))))


if __name__ == "__main__":
    main()
