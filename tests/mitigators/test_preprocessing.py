from math import ceil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairlib import InputError, Massaging, Reweighing
from fairlib.mitigators.massaging import massage_labels
from fairlib.mitigators.reweighing import reweigh_samples
from fairlib.mitigators.third_party import massage_with_themis, reweigh_with_aif360
from fairlib.models.encoding import make_encoder


def encode_dataset(data):
    return make_encoder().fit_transform(data.X), data.y.to_numpy(), data.groups.codes


@pytest.mark.parametrize("groups", ["ab", "abcd"])
def test_weights_match_aif360_and_equalise_base_rates(make_loans, groups):
    X, y, codes = encode_dataset(make_loans(groups=groups))
    _, weights = reweigh_samples(X, y, codes)
    np.testing.assert_allclose(weights, reweigh_with_aif360(X, y, codes)[1], atol=1e-12)
    np.testing.assert_allclose(np.bincount(codes, weights * y) / np.bincount(codes), y.mean())


def test_weights_reach_nested_pipeline(loans):
    X, y, codes = encode_dataset(loans)
    pipeline = make_pipeline(StandardScaler(), make_pipeline(LogisticRegression()))
    model = Reweighing(pipeline).fit(X, y, sensitive_features=codes)
    direct = LogisticRegression().fit(X, y, sample_weight=reweigh_samples(X, y, codes)[1])
    np.testing.assert_allclose(model.predict_proba(X), direct.predict_proba(X), atol=1e-8)
    assert not np.allclose(direct.coef_, LogisticRegression().fit(X, y).coef_, atol=0.01)


def test_estimator_without_sample_weight_error(loans):
    X, y, codes = encode_dataset(loans)
    with pytest.raises(InputError, match="KNeighborsClassifier takes no sample weights"):
        Reweighing(KNeighborsClassifier()).fit(X, y, sensitive_features=codes)


@pytest.mark.parametrize("reversed_gap", [False, True])
def test_massaging_matches_themis_ml(loans, reversed_gap):
    X, y, codes = encode_dataset(loans)
    codes = 1 - codes if reversed_gap else codes
    labels, _ = massage_labels(X, y, codes, LogisticRegression())
    np.testing.assert_array_equal(labels, massage_with_themis(X, y, codes)[0])
    assert (labels != y).sum() > 100


@pytest.mark.parametrize(("first", "second"), [(10, 40), (25, 10), (12, 20), (13, 20)])
def test_flip_count_with_tied_ranks(first, second):
    groups = np.repeat([0, 1], [30, 50])
    y = np.concatenate([np.arange(30) < first, np.arange(50) < second]).astype(int)
    labels, _ = massage_labels(np.zeros((80, 1)), y, groups, DummyClassifier())
    excess = first * 50 - second * 30
    flips = ceil(abs(excess) / 80)
    assert np.bincount(groups, labels != y).tolist() == [flips, flips]
    assert np.bincount(groups, labels - y).tolist() == [*np.sign([-excess, excess]) * flips]


def test_massaging_equalises_multiple_groups(make_loans):
    data = make_loans(groups="abcd")
    model = Massaging(DummyClassifier()).fit(data.X, data.y, sensitive_features=data.sensitive)
    by_group = (data.y ^ model.flipped_).groupby(data.sensitive)
    assert ((by_group.sum() - by_group.size() * data.y.mean()).abs() < 1).all()


def test_themis_ml_rejects_three_groups(make_loans):
    with pytest.raises(InputError, match="exactly two groups"):
        massage_with_themis(*encode_dataset(make_loans(groups="abc")))


@pytest.mark.parametrize("wrapper", [Reweighing, Massaging])
def test_invalid_input_error(wrapper):
    X, model = pd.DataFrame({"x": range(6)}), wrapper(LogisticRegression())
    with pytest.raises(InputError, match="sensitive_features is required"):
        model.fit(X, [0, 1] * 3)
    with pytest.raises(InputError, match="exactly two classes, but it has 3"):
        model.fit(X, [0, 1, 2] * 2, sensitive_features=list("aaabbb"))


@pytest.mark.parametrize("wrapper", [Reweighing, Massaging])
def test_sample_weight_equals_repeated_rows(make_loans, wrapper):
    data = make_loans(300, groups="abc")
    X, y, codes = encode_dataset(data)
    weights = np.random.default_rng(0).integers(0, 9, len(y))
    rows, model = np.arange(len(y)).repeat(weights), wrapper(LogisticRegression(tol=1e-10))
    expected = model.fit(X[rows], y[rows], sensitive_features=codes[rows]).predict_proba(X)
    model.fit(X, y, sensitive_features=codes, sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-7)


@pytest.mark.parametrize(("preprocess", "slack"), [(reweigh_samples, 1e-9), (massage_labels, 0.5)])
def test_weighted_base_rates_are_equalised(loans, preprocess, slack):
    X, y, codes = encode_dataset(loans)
    sample_weight = np.random.default_rng(0).exponential(size=len(y)) * (1 + 2 * y * codes)
    labels, weights = preprocess(X, y, codes, weights=sample_weight)
    np.testing.assert_allclose(np.bincount(codes, weights), np.bincount(codes, sample_weight))
    expected = np.bincount(codes, sample_weight) * np.average(y, weights=sample_weight)
    assert (
        np.abs(np.bincount(codes, weights * labels) - expected).max() <= slack * sample_weight.max()
    )


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("weight", [None, 2.5])
def test_massaging_sparse_matches_dense(loans, kind, weight):
    X, y, codes = encode_dataset(loans)
    keywords = {"sensitive_features": codes, "sample_weight": weight and np.full(len(y), weight)}
    dense, sparse_model = (
        Massaging(LogisticRegression()).fit(features, y, **keywords) for features in (X, kind(X))
    )
    np.testing.assert_array_equal(sparse_model.flipped_, dense.flipped_)
