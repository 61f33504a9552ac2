"""The paper's section 4 for one thread, loop by loop in NumPy. It shares no code with the layers."""

import numpy as np


def relu(x):
    return np.maximum(x, 0)


def dense(x, weights):
    return x @ weights["kernel"] + weights.get("bias", 0)


def normalise(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)


def text_cnn(words, table, kernel, bias):
    if not len(words):
        return np.zeros(len(bias))
    banks, features = iter(np.split(kernel, 9, axis=1)), []
    for window in (2, 3, 4):
        weights = [next(banks) for _ in range(window)]
        responses = [
            sum(table[word] @ weight for word, weight in zip(words[start : start + window], weights, strict=False))
            for start in range(len(words))
        ]
        features.append(np.max(responses, axis=0))
    return relu(np.concatenate(features) + bias)


def levels_up(parent, post, other):
    """How far above `post` the other is, or None if it is not an ancestor."""
    levels = 0
    while post != other and post >= 0:
        post, levels = parent[post], levels + 1
    return levels if post >= 0 else None


def phi(parent, i, j, max_depth):
    """Eq. 9."""
    if (up := levels_up(parent, i, j)) is not None:
        return max_depth + min(up, max_depth)
    if (down := levels_up(parent, j, i)) is not None:
        return max_depth - min(down, max_depth)
    return 2 * max_depth + 1


def attention(x, weights, heads, parent=None, alpha=None, chronological=False):
    """Eq. 1 to 4, and 6 to 10."""
    posts, width = len(x), x.shape[1] // heads
    q, k, v = (dense(x, weights[name]).reshape(posts, heads, width) for name in ("query", "key", "value"))
    z = np.zeros_like(v)
    for head in range(heads):
        for i in range(posts):
            seen = range(posts) if not chronological else range(i + 1) if head < heads // 2 else range(i, posts)
            bias = [0 if alpha is None else alpha[phi(parent, i, j, len(alpha) // 2 - 1)] for j in seen]
            e = np.exp([(q[i, head] @ k[j, head] + b) / np.sqrt(width) for j, b in zip(seen, bias, strict=True)])
            z[i, head] = sum(share * v[j, head] for share, j in zip(e / e.sum(), seen, strict=True))
    return dense(z.reshape(x.shape), weights["output"])


def transformer(x, weights, config, parent):
    for index in range(config.layers):
        layer = weights[f"layer_{index}"]
        x = x + attention(normalise(x), layer, config.heads, parent, weights.get("tree_bias"), config.keeps("M"))
        x = x + dense(relu(dense(normalise(x), layer["expand"])), layer["contract"])  # Eq. 5
    return normalise(x)


def relational_gcn(h, weights, follows):
    """Eq. 11, before its σ."""
    out = dense(h, weights["root"])
    for i in range(len(h)):
        followees, followers = {b for a, b in follows if a == i}, {a for a, b in follows if b == i}
        for name, near in ("follows", followees), ("followed_by", followers), ("mutual", followees & followers):
            for j in near:
                out[i] += h[j] @ weights[name] / len(near)
    return out


def gcn(h, weights, follows):
    adjacent = np.eye(len(h))
    for a, b in follows:
        adjacent[a, b] = adjacent[b, a] = 1
    degree = adjacent.sum(1)
    return adjacent / np.sqrt(np.outer(degree, degree)) @ dense(h, weights["dense"])


def pesto(thread, params, config, words_of, post_metadata, user_metadata):
    """The logits."""

    def encode(kind, texts, metadata, weights):
        cnn = [params["text_cnn"][name] for name in ("word_vectors", f"{kind}_kernel", f"{kind}_bias")]
        text = np.stack([text_cnn(words_of(text), *cnn) for text in texts])
        return dense(text, weights["text"]) + dense(metadata, weights["metadata"])

    posts = encode("posts", thread.posts.text, post_metadata, params["post_encoder"])
    pairs = transformer(posts, params["transformer"], config, thread.posts.parent)
    if config.keeps("U"):
        users = encode("users", thread.users.description, user_metadata, params["user_encoder"])
        for index in range(config.graph_layers):
            layer = relational_gcn if config.keeps("R") else gcn
            users = relu(layer(users, params["user_network"][f"layer_{index}"], thread.follows.tolist()))
        pairs = np.hstack([pairs, users[thread.posts.author]])
    pooled = attention(pairs, params["fusion"], config.heads).mean(0)
    if config.read_source:
        pooled = np.concatenate([pooled, pairs[0]])
    return dense(relu(dense(pooled, params["hidden"])), params["classifier"])
