"""The network's training loop (Zhang et al. 2018), compiled by XLA.

The loop is a pure function of fixed shapes, so one compilation serves every fit with the same
number of features and groups, whatever its rows.
"""

from functools import cache
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

KEEP_PROBABILITY = 0.8
LEARNING_RATE, DECAY, DECAY_STEPS = 0.001, 0.96, 1000
BATCHES_PER_CALL = 32
_TINY = np.finfo(np.float32).tiny

Tensors = list[Any]
Shapes = tuple[tuple[int, ...], ...]


def train(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    adversary_weight: float,
    *,
    hidden_units: int,
    epochs: int,
    batch_size: int,
    seed: int,
) -> list[np.ndarray]:
    """The classifier's weights and biases. With ``groups``, it trains against an adversary."""
    rng = np.random.Generator(np.random.SFC64(seed))
    rows, batch_size = len(y), min(batch_size, len(y))
    parameters = [
        *_initialise_layer(rng, X.shape[1], hidden_units),
        *_initialise_layer(rng, hidden_units, 1),
    ]
    n_groups = 2 if groups is None else int(groups.max()) + 1
    # Drawn even when unused, so that both networks of a seed see the same batches and dropout.
    adversary = [
        np.ones(1, np.float32),
        *_initialise_layer(rng, 3, n_groups if n_groups > 2 else 1),
    ]
    parameters += [] if groups is None else adversary
    weights = np.ones(rows) if weights is None else weights
    # The column of ones carries the hidden layer's bias.
    columns = [X, np.ones(rows), y, weights, y if groups is None else groups]
    table = np.ascontiguousarray(np.column_stack(columns), np.float32)
    # One row each for the parameters and Adam's two averages: fewer tensors, faster calls.
    flat = np.concatenate([parameter.ravel() for parameter in parameters])
    state = tf.constant(np.stack([flat, 0 * flat, 0 * flat]))
    shapes = tuple(parameter.shape for parameter in parameters)
    run_steps, step_count = _compile_steps(shapes, batch_size), 0
    masks = (BATCHES_PER_CALL, batch_size, hidden_units)
    for _ in range(epochs):
        # As in aif360, rows beyond the last full batch wait for the next epoch's shuffle.
        batches = rng.permutation(rows)[: rows - rows % batch_size].reshape(-1, batch_size)
        for start in range(0, len(batches), BATCHES_PER_CALL):
            chunk = batches[start : start + BATCHES_PER_CALL]
            data = table.take(np.resize(chunk, masks[:2]), axis=0)
            # Raw bits from NumPy cost a fraction of TensorFlow's random floats.
            bits = rng.bit_generator.random_raw(-(-prod(masks) // 4)).view(np.uint16)
            dropout_mask = bits[: prod(masks)].reshape(masks) < np.uint16(KEEP_PROBABILITY * 2**16)
            arguments = (
                data,
                dropout_mask,
                np.array([step_count, len(chunk)], np.int32),
                np.float32(adversary_weight),
            )
            state = run_steps(state, *map(tf.constant, arguments))
            step_count += len(chunk)
    return [parameter.numpy() for parameter in _unpack_parameters(state[0], shapes)[:4]]


def _initialise_layer(rng: np.random.Generator, inputs: int, outputs: int) -> list[np.ndarray]:
    """Glorot-uniform weights and zero biases."""
    limit = np.sqrt(6 / (inputs + outputs))
    weights = rng.uniform(-limit, limit, (inputs, outputs))
    return [weights.astype(np.float32), np.zeros(outputs, np.float32)]


def _unpack_parameters(flat: Any, shapes: Shapes) -> Tensors:
    parts = tf.split(flat, [prod(shape) for shape in shapes])
    return list(map(tf.reshape, parts, shapes, strict=True))


@cache
def _compile_steps(shapes: Shapes, batch_size: int) -> Any:
    """A function that takes some steps, given how many are done and how many to take."""

    def run_steps(
        state: Any, data: Any, dropout_mask: Any, progress: Any, adversary_weight: Any
    ) -> Any:
        def step(index: Any, flat: Any, *averages: Any) -> Tensors:
            parts = compute_gradients(
                _unpack_parameters(flat, shapes), data[index], dropout_mask[index], adversary_weight
            )
            gradient = tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)
            step_count = tf.cast(progress[0] + index, tf.float32)
            return [index + 1, *_apply_adam(step_count, gradient, flat, *averages)]

        start = [0, *tf.unstack(state)]
        return tf.stack(tf.while_loop(lambda index, *_: index < progress[1], step, start)[1:])

    features, hidden_units = shapes[0]
    return tf.function(run_steps, jit_compile=True, autograph=False).get_concrete_function(
        tf.TensorSpec([3, sum(map(prod, shapes))]),
        tf.TensorSpec([BATCHES_PER_CALL, batch_size, features + 4]),
        tf.TensorSpec([BATCHES_PER_CALL, batch_size, hidden_units], tf.bool),
        tf.TensorSpec([2], tf.int32),
        tf.TensorSpec([]),
    )


def compute_gradients(
    parameters: Tensors, batch: Any, dropout_mask: Any, adversary_weight: Any
) -> Tensors:
    """What Adam receives: the classifier's four tensors, then any adversary's three."""
    X, (y, weights, groups) = batch[:, :-3], tf.unstack(batch[:, -3:], axis=1)
    hidden_weights, hidden_bias, output, output_bias, *adversary = parameters
    first = tf.concat([hidden_weights, hidden_bias[None]], axis=0)
    output = output[:, 0] / KEEP_PROBABILITY
    inputs = X @ first
    active = tf.cast(dropout_mask & (inputs > 0), X.dtype)
    logits = tf.linalg.matvec(inputs * active, output) + output_bias
    slopes = [weights * (tf.sigmoid(logits) - y) / y.shape[0]]
    if adversary:
        with tf.GradientTape() as tape:
            tape.watch([logits, adversary])
            loss = tf.reduce_mean(weights * _compute_adversary_losses(adversary, logits, y, groups))
        adversary_slope, adversary = tape.gradient(loss, [logits, adversary])
        slopes.append(adversary_slope)
    # Both losses reach the classifier through its one logit, so a single product gives all
    # their gradients.
    sloped = tf.concat([X * slope[:, None] for slope in slopes], axis=1)
    products = tf.split(tf.matmul(sloped, active, transpose_a=True), len(slopes))
    classifier_gradients, *adversary_gradients = (
        [
            product[:-1] * output,
            product[-1] * output,
            tf.reduce_sum(product * first, axis=0)[:, None] / KEEP_PROBABILITY,
            tf.reduce_sum(slope, keepdims=True),
        ]
        for product, slope in zip(products, slopes, strict=True)
    )
    if not adversary_gradients:
        return classifier_gradients
    projected = []
    for gradient, adversary_gradient in zip(
        classifier_gradients, adversary_gradients[0], strict=True
    ):
        unit = adversary_gradient / (tf.norm(adversary_gradient) + _TINY)
        projected.append(
            gradient - tf.reduce_sum(gradient * unit) * unit - adversary_weight * adversary_gradient
        )
    return projected + adversary


def _compute_adversary_losses(adversary: Tensors, logits: Any, y: Any, groups: Any) -> Any:
    sharpness, weights, biases = adversary
    score = tf.sigmoid((1 + tf.abs(sharpness)) * logits)
    group_logits = tf.stack([score, score * y, score * (1 - y)], axis=1) @ weights + biases
    if group_logits.shape[1] == 1:
        return tf.nn.sigmoid_cross_entropy_with_logits(groups, group_logits[:, 0])
    one_hot = tf.one_hot(tf.cast(groups, tf.int32), group_logits.shape[1])
    return -tf.reduce_sum(one_hot * tf.nn.log_softmax(group_logits), axis=1)


def _apply_adam(step_count: Any, gradient: Any, parameters: Any, mean: Any, square: Any) -> Tensors:
    # Keras's optimiser keeps variables, which would force a new compilation for every fit.
    rate = LEARNING_RATE * DECAY ** tf.floor(step_count / DECAY_STEPS)
    rate *= tf.sqrt(1 - 0.999 ** (step_count + 1)) / (1 - 0.9 ** (step_count + 1))
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
    return [parameters - rate * mean / (tf.sqrt(square) + 1e-8), mean, square]
