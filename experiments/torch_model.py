"""PESTO as a careful PyTorch user would write it. Attention skips the half that the chronological mask hides."""

from typing import Any

import torch
import torch.nn.functional as F
import workload
from torch import Tensor, nn
from torch_batches import CHUNK, DEPTHS, WINDOWS, Group
from torch_geometric.nn import RGCNConv

WIDTH, HEADS, LAYERS, RATE = 128, 8, 4, 0.2


def dropped(like: Tensor) -> Tensor:
    """1 with probability RATE, else 0. Four draws share a 64-bit word: PyTorch's CPU generator is slow."""
    words = torch.empty(like.numel() // 4 + 1, dtype=torch.long).random_(-(2**63), None)
    return words.view(torch.int16)[: like.numel()].view(like.shape).lt_(round((RATE - 0.5) * 2**16)).to(like.dtype)


class Dropout(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * dropped(x).sub_(1).div_(RATE - 1) if self.training else x


class Linear(nn.Linear):
    """In float32 on a CPU, a 1 x 1 convolution runs on oneDNN, which for many rows beats MKL on AMD."""

    def forward(self, x: Tensor) -> Tensor:
        if len(x) < 1024 or not x.is_cpu or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        return (
            F.conv2d(x[None, None].permute(0, 3, 1, 2), self.weight[..., None, None], self.bias)
            .permute(0, 2, 3, 1)
            .flatten(0, 2)
        )


class NodeEncoder(nn.Module):
    def __init__(self, filters: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(100, filters, (1, window)) for window in WINDOWS)
        self.out = Linear(3 * filters + 7, WIDTH)

    def forward(self, embed: nn.Embedding, texts: Any, meta: Tensor) -> Tensor:
        ids, bags, index = texts
        words = embed(ids)[None, None].permute(0, 3, 1, 2)  # channels last
        windows = [conv(words).permute(0, 2, 3, 1).flatten(0, 2) for conv in self.convs]
        pooled = torch.cat(
            [F.embedding_bag(s, w, firsts, mode="max") for w, (s, firsts) in zip(windows, bags)], -1
        ).relu()
        return self.out(torch.cat([pooled.index_select(0, index), meta.to(pooled.dtype)], -1))


class ChronologicalAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = Linear(WIDTH, 3 * WIDTH), Linear(WIDTH, WIDTH)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        if not self.training:
            return F.scaled_dot_product_attention(q, k, v, bias, scale=1)
        drop = dropped(bias)  # connection dropping: one draw per pair of posts, shared by the heads
        drop.diagonal(k.shape[2] - q.shape[2], 2, 3).zero_()
        # SDPA's fast path gives a bias no gradient.
        return (q @ k.mT).add_(bias.add(drop, alpha=-1e9)).softmax(-1) @ v

    def forward(self, x: Tensor, groups: list[Group], biases: list[list[Tensor]]) -> Tensor:
        out = []
        for part, group, chunks in zip(
            self.qkv(x).view(2 * len(x), -1).split([2 * g.size for g in groups]), groups, biases
        ):
            q, k, v = group.halves.pad(part, HEADS // 2)
            queries, k, v = (q * q.shape[-1] ** -0.5).split(CHUNK, 2), k.contiguous(), v.contiguous()
            z = [self.attend(q, k[:, :, : b.shape[-1]], v[:, :, : b.shape[-1]], b) for q, b in zip(queries, chunks)]
            out.append(group.halves.unpad(torch.cat(z, 2)))
        return self.out(torch.cat(out).view(x.shape))


class Fusion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = Linear(2 * WIDTH, 6 * WIDTH), nn.Linear(2 * WIDTH, 2 * WIDTH)

    def forward(self, x: Tensor, groups: list[Group]) -> Tensor:
        """Self-attention, then each thread's mean, which commutes with the output layer."""
        means = []
        for part, group in zip(self.qkv(x).split([g.size for g in groups]), groups):
            real = group.whole.real[:, None, None]
            with torch.autocast("cpu", enabled=False):  # this kernel's backward pass is slow in bfloat16 on a CPU
                q, k, v = group.whole.pad(part.float() if x.is_cpu else part, HEADS)
                z = F.scaled_dot_product_attention(q, k, v, None if real.all() else real)
            means.append((z * real.mT).sum(2).flatten(1) / real.sum((1, 2, 3))[:, None])
        return self.out(torch.cat(means))


class Pesto(nn.Module):
    def __init__(self, filters: int, ffn: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(workload.VOCABULARY, 100)
        self.posts, self.users = NodeEncoder(filters), NodeEncoder(filters)
        self.alpha = nn.Parameter(torch.zeros(2 * DEPTHS + 2))  # the last is for different branches
        self.attention = nn.ModuleList(ChronologicalAttention() for _ in range(LAYERS))
        self.ffn = nn.ModuleList(
            nn.Sequential(Linear(WIDTH, ffn), nn.ReLU(), Linear(ffn, WIDTH)) for _ in range(LAYERS)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2 * LAYERS))
        self.rgcn = nn.ModuleList(RGCNConv(WIDTH, WIDTH, 3) for _ in range(2))
        self.fusion = Fusion()
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2))
        self.drop = Dropout()

    def relations(self, follows: Tensor, reverse: Tensor) -> tuple[Tensor, Tensor]:
        """Edges and their types, for follows, followed by and mutual, after connection dropping."""
        if not len(reverse):
            return follows, reverse
        kept = dropped(reverse) == 0 if self.training else torch.ones_like(reverse, dtype=torch.bool)
        edges = [follows[:, kept].flip(0), follows[:, kept], follows[:, kept & (reverse >= 0) & kept[reverse]]]
        return torch.cat(edges, 1), torch.cat([torch.full_like(edge[0], kind) for kind, edge in enumerate(edges)])

    def forward(self, batch: dict[str, Any]) -> Tensor:
        groups = batch["groups"]
        x = self.posts(self.embed, batch["texts"], batch["post_meta"])
        alpha = (self.alpha - self.alpha[-1]) * (WIDTH // HEADS) ** -0.5  # softmax ignores a shift, so most pairs get 0
        biases = [list(group.biases(alpha.to(x.dtype))) for group in groups]
        for layer in range(LAYERS):
            x = x + self.drop(self.attention[layer](self.norms[2 * layer](x), groups, biases))
            x = x + self.drop(self.ffn[layer](self.norms[2 * layer + 1](x)))
        u = self.users(self.embed, batch["bios"], batch["user_meta"])
        for conv in self.rgcn:
            u = self.drop(conv(u, *self.relations(*batch["follows"])).relu())
        return self.head(self.fusion(torch.cat([x, u.index_select(0, batch["author"]).to(x.dtype)], -1), groups))
