import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import ttest_ind
from sklearn.metrics import log_loss

from fairlib import AdversarialDebiasing, InputError, fairness_report
from fairlib.mitigators.third_party import Aif360Adversarial

tf = pytest.importorskip("tensorflow")
network_training = pytest.importorskip("fairlib.models.network_training")


def compute_autodiff_gradients(parameters, X, y, weights, groups, kept, alpha):
    """The published update, from the losses as they are written."""
    W1, b1, W2, b2, c, A, a = parameters
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(parameters)
        z = ((tf.nn.relu(X @ W1 + b1) * kept / 0.8) @ W2 + b2)[:, 0]
        prediction_loss = tf.reduce_mean(weights * tf.nn.sigmoid_cross_entropy_with_logits(y, z))
        s = tf.sigmoid((1 + abs(c)) * z)
        guess = tf.stack([s, s * y, s * (1 - y)], axis=1) @ A + a
        guess = tf.concat([0 * guess, guess], axis=1) if guess.shape[1] == 1 else guess
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(groups, guess)
        leak = tf.reduce_mean(weights * errors)
    gradients, leaks = (
        tape.gradient(prediction_loss, parameters[:4]),
        tape.gradient(leak, parameters),
    )
    steered = [
        g - tf.reduce_sum(g * h) * h / tf.reduce_sum(h * h) - alpha * h
        for g, h in zip(gradients, leaks, strict=False)
    ]
    return gradients, steered + leaks[4:]


@pytest.mark.parametrize(("n_groups", "outputs"), [(2, 1), (3, 3)])
def test_gradients_match_autodiff(n_groups, outputs):
    rng = np.random.default_rng(0)
    shapes = [(4, 6), (6,), (6, 1), (1,), (1,), (3, outputs), (outputs,)]
    parameters = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]
    X, y, weights = map(
        np.float32, (rng.normal(size=(32, 4)), rng.random(32) < 0.5, rng.random(32))
    )
    groups, kept = rng.integers(n_groups, size=32), rng.random((32, 6)) < 0.8
    batch = tf.constant(np.column_stack([X, np.ones(32), y, weights, groups]), tf.float32)
    expected = compute_autodiff_gradients(parameters, X, y, weights, groups, np.float32(kept), 0.3)
    for used, expected_gradients in zip((parameters[:4], parameters), expected, strict=True):
        for actual, reference in zip(
            network_training.compute_gradients(used, batch, tf.constant(kept), 0.3),
            expected_gradients,
            strict=True,
        ):
            np.testing.assert_allclose(actual, reference, atol=2e-6)


def test_optimiser_matches_keras_adam():
    rate = tf.keras.optimizers.schedules.ExponentialDecay(0.001, 1000, 0.96, staircase=True)
    optimiser, variable = tf.keras.optimizers.Adam(rate, epsilon=1e-8), tf.Variable([0.0, 0.0])
    optimiser.iterations.assign(997)
    state = [tf.zeros(2)] * 3
    for step, gradient in enumerate(np.float32(np.random.default_rng(0).normal(size=(6, 2))), 997):
        optimiser.apply_gradients([(tf.constant(gradient), variable)])
        state = network_training._apply_adam(tf.constant(float(step)), gradient, *state)
    np.testing.assert_allclose(state[0], variable.numpy(), rtol=1e-4)


def test_matches_aif360_and_restores_eager_mode(taiwan):
    train, test = taiwan.take(slice(3000)), taiwan.take(slice(3000, None))

    def compute_metrics(estimator_class):
        for seed in range(10):
            model = estimator_class(epochs=10, random_state=seed)
            predicted = model.fit(train.X, train.y, sensitive_features=train.sensitive).predict(
                test.X
            )
            report = fairness_report(test.y, predicted, sensitive_features=test.sensitive, draws=0)
            yield report.loc[["spd", "aod", "accuracy"], "value"]

    actual, reference = (
        list(compute_metrics(estimator_class))
        for estimator_class in (AdversarialDebiasing, Aif360Adversarial)
    )
    assert ttest_ind(actual, reference, equal_var=False).pvalue.min() > 0.01
    assert tf.executing_eagerly()


def test_small_sample_with_three_groups(make_loans):
    data = make_loans(100, "abc")

    def loss(epochs):
        model = AdversarialDebiasing(epochs=epochs)
        model.fit(data.X, data.y, sensitive_features=data.sensitive)
        return log_loss(data.y, model.predict_proba(data.X))

    assert loss(50) < loss(1) - 0.02


def test_unpickled_model_predicts_without_tensorflow(loans):
    model = AdversarialDebiasing(epochs=2).fit(loans.X, loans.y, sensitive_features=loans.sensitive)
    script = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); p = model.predict_proba(X); "
        "assert 'tensorflow' not in sys.modules; pickle.dump(p, sys.stdout.buffer)"
    )
    payload = pickle.dumps((model, loans.X))
    output = subprocess.check_output([sys.executable, "-c", script], input=payload)
    np.testing.assert_allclose(pickle.loads(output), model.predict_proba(loans.X), atol=1e-12)


def test_aif360_adapter_rejects_sample_weight(loans):
    with pytest.raises(InputError, match="takes no sample weights"):
        Aif360Adversarial().fit(
            loans.X, loans.y, sensitive_features=loans.sensitive, sample_weight=1 + loans.y
        )
