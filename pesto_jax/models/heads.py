"""Two ways to fit NLPBK's head: one sigmoid unit for two labels, a softmax for more."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pesto_jax import metrics
from pesto_jax.config import Config
from pesto_jax.models.classical import Arrays, linear_logits

_INVERSE_PENALTIES = np.geomspace(1e-4, 100, 13)
_PENALTY_PATIENCE = 2
_PAPER_EPOCHS = 5


class Examples(NamedTuple):
    features: np.ndarray
    truth: np.ndarray

    def loss(self, params: Arrays) -> float:
        log_probabilities = metrics.log_probabilities(linear_logits(params, self.features))
        return float(-log_probabilities[np.arange(len(self.truth)), self.truth].mean())

    def accuracy(self, params: Arrays) -> float:
        return float((linear_logits(params, self.features).argmax(1) == self.truth).mean())


def fit_to_convergence(train: Examples, validation: Examples, config: Config) -> tuple[Arrays, dict[str, Any]]:
    """Logistic regression. Its L2 penalty is eased, each fit starting from the last, while validation improves."""
    classifier = LogisticRegression(warm_start=True, max_iter=1000)
    fits: list[tuple[float, float, Arrays]] = []
    for inverse_penalty in _INVERSE_PENALTIES.tolist():
        with threadpool_limits(1):  # NumPy's and SciPy's thread pools spin against each other between small products
            classifier.set_params(C=inverse_penalty).fit(*train)
        params = {"kernel": classifier.coef_.T.copy(), "bias": classifier.intercept_.copy()}
        fits.append((validation.loss(params), inverse_penalty, params))
        best = int(np.argmin([loss for loss, _, _ in fits]))
        if len(fits) - best > _PENALTY_PATIENCE:
            break
    loss, inverse_penalty, params = fits[best]
    return params, {"inverse_penalty": inverse_penalty, "validation_loss": loss}


def fit_by_adam(train: Examples, validation: Examples, config: Config) -> tuple[Arrays, dict[str, Any]]:
    """Sec. 4: a few epochs of small steps from PyTorch's initial weights, keeping the epoch that validates best."""
    random = np.random.default_rng(config.seed)
    (rows, width), classes = train.features.shape, int(train.truth.max()) + 1
    units = 1 if classes == 2 else classes
    shapes = {"kernel": (width, units), "bias": (units,)}
    params = {name: (random.uniform(-1, 1, shape) / width**0.5).astype(np.float32) for name, shape in shapes.items()}
    moments = optax.scale_by_adam().init(params)
    history: list[dict[str, Any]] = []
    best_epoch, best = 0, params
    for epoch in range(1, (config.epochs or _PAPER_EPOCHS) + 1):
        order = np.pad(random.permutation(rows), (0, -rows % config.batch_size), constant_values=-1)
        order = order.reshape(-1, config.batch_size)
        batches = train.features[order], train.truth[order], order >= 0
        params, moments = jax.device_get(_epoch(params, moments, batches, config.head_learning_rate))
        scores = {"validation_loss": validation.loss(params), "validation_accuracy": validation.accuracy(params)}
        history.append({"epoch": epoch, "training_loss": train.loss(params)} | scores)
        if not best_epoch or scores["validation_loss"] < history[best_epoch - 1]["validation_loss"]:
            best_epoch, best = epoch, params
        elif epoch - best_epoch >= config.patience:
            break
    return best, {"best_epoch": best_epoch, "history": history}


@jax.jit
def _epoch(params: Any, moments: Any, batches: Any, learning_rate: float) -> tuple[Any, Any]:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        params, moments = state
        direction, moments = optax.scale_by_adam().update(jax.grad(_cross_entropy)(params, *batch), moments)
        return (jax.tree.map(lambda param, change: param - learning_rate * change, params, direction), moments), None

    return jax.lax.scan(step, (params, moments), batches)[0]


def _cross_entropy(params: Any, features: jax.Array, truth: jax.Array, real: jax.Array) -> jax.Array:
    scores = features @ params["kernel"] + params["bias"]
    if scores.shape[1] == 1:
        return jnp.mean(optax.sigmoid_binary_cross_entropy(scores[:, 0], truth), where=real)
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(scores, truth), where=real)
