"""The TowerDebias study's Keras network: three hidden ReLU layers, trained in one compiled call."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
from scipy.special import expit

from fairlib.errors import import_optional
from fairlib.models.conventional import Predict, Weights

HIDDEN_UNITS = (64, 32, 16)
EPOCHS = 20
BATCH_SIZE = 128

# Fits of one shape share a compiled model, so they must not run concurrently.
_TRAINING_LOCK = Lock()


def fit_network(
    X: np.ndarray, y: np.ndarray, *, classify: bool, seed: int, weights: Weights = None
) -> Predict:
    """Train with Adam on cross-entropy, or on the squared error of the standardised target.

    With weights, each epoch draws its rows in proportion to them.
    """
    random = np.random.default_rng(seed)
    centre, scale = (0.0, 1.0) if classify else (y.mean(), y.std() or 1.0)
    initial_weights = []
    for inputs, outputs in pairwise([X.shape[1], *HIDDEN_UNITS, 1]):
        limit = np.sqrt(6 / (inputs + outputs))  # Glorot's uniform start, Keras's default
        initial_weights += [random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)]
    size = min(BATCH_SIZE, len(X))
    if weights is None:
        order = np.concatenate([random.permutation(len(X)) for _ in range(EPOCHS)])
    else:
        order = random.choice(len(X), EPOCHS * len(X), p=weights / weights.sum())
    batches = order[: len(order) // size * size].reshape(-1, size)
    with _TRAINING_LOCK:
        layers = _compile_trainer(X.shape[1], classify)(
            initial_weights, X, (y - centre) / scale, batches
        )

    def predict(X_new: np.ndarray) -> np.ndarray:
        for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            X_new = np.maximum(X_new @ kernel + bias, 0)
        output = (X_new @ layers[-2] + layers[-1])[:, 0]
        return expit(output) if classify else centre + scale * output

    return predict


def build_network(features: int, classify: bool) -> Any:
    """The Keras model with its optimiser and loss. A classifier's output is a logit."""
    keras = import_optional("tensorflow", "tensorflow").keras
    hidden = [keras.layers.Dense(units, activation="relu") for units in HIDDEN_UNITS]
    model = keras.Sequential([keras.Input((features,)), *hidden, keras.layers.Dense(1)])
    losses = keras.losses
    loss = losses.BinaryCrossentropy(from_logits=True) if classify else losses.MeanSquaredError()
    model.compile(keras.optimizers.Adam(), loss)
    return model


@lru_cache(maxsize=8)
def _compile_trainer(features: int, classify: bool) -> Callable[..., list[np.ndarray]]:
    """Compile the whole training loop once: ``model.fit`` returns to Python after each batch."""
    tf = import_optional("tensorflow", "tensorflow")
    model = build_network(features, classify)
    optimiser, variables = model.optimizer, model.trainable_variables
    optimiser.build(variables)
    initial_state = [variable.numpy() for variable in optimiser.variables]

    @tf.function(jit_compile=True, autograph=False)
    def run_batches(X: Any, y: Any, batches: Any) -> None:
        def step(step_index: Any) -> list[Any]:
            rows = batches[step_index]
            with tf.GradientTape() as tape:
                loss = model.loss(tf.gather(y, rows), model(tf.gather(X, rows)))
            optimiser.apply(tape.gradient(loss, variables), variables)
            return [step_index + 1]

        tf.while_loop(lambda step_index: step_index < tf.shape(batches)[0], step, [0])

    compiled = run_batches.get_concrete_function(
        tf.TensorSpec([None, features]),
        tf.TensorSpec([None, 1]),
        tf.TensorSpec([None, None], "int32"),
    )

    def train(initial_weights: list[np.ndarray], X: Any, y: Any, batches: Any) -> list[np.ndarray]:
        model.set_weights(initial_weights)
        optimiser.set_weights(initial_state)
        compiled(
            tf.constant(X, "float32"),
            tf.constant(y[:, None], "float32"),
            tf.constant(batches, "int32"),
        )
        return model.get_weights()

    return train
