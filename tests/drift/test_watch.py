"""Breaking points by feature, against rows that are really resampled."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import fairlib

DEPLOYED = {"target": "late", "sensitive": "sex", "prediction": "score", "mitigators": ["none"]}


def rank_features(loans, **settings):
    return fairlib.stress(loans.drop(columns="month"), **DEPLOYED | settings).watch.table


def test_resampled_holdout_reaches_tolerance_at_breaking_point(make_months):
    table = rank_features(make_months(1, 40_000))
    assert table["feature"].tolist() == ["debt", "arrears", "age"]
    holdout = make_months(1, 200_000, seed=1).assign(chosen=lambda loans: loans["score"] >= 0.5)
    for row in table.itertuples():
        group_rows = holdout[holdout["sex"] == row.group]
        decile = pd.qcut(group_rows[row.feature], 10, labels=False)
        rate = group_rows["chosen"].groupby(decile).mean() * np.sign(row.move)

        def compute_shares(theta, rate=rate):
            return np.exp(theta * rate) / np.exp(theta * rate).sum()

        def compute_psi_excess(theta, psi=row.psi):
            return ((compute_shares(theta) - 0.1) * np.log(compute_shares(theta) / 0.1)).sum() - psi

        probabilities = decile.map(compute_shares(brentq(compute_psi_excess, 0, 100))).to_numpy()
        resampled = np.random.default_rng(0).choice(
            group_rows["chosen"], 10**6, p=probabilities / probabilities.sum()
        )
        assert resampled.mean() - group_rows["chosen"].mean() == pytest.approx(row.move, rel=0.1)


def test_rate_change_equals_distance_to_tolerance(make_months):
    loans = make_months(1, 4000)
    rates = (loans["score"] >= 0.5).groupby(loans["sex"]).mean()
    for row in rank_features(loans, tolerance=0.08).itertuples():
        assert abs(rates[row.group] + row.move - rates[row.other]) == pytest.approx(0.08)


def test_noise_features_are_not_ranked_near_tolerance(make_months):
    ranked = 0
    for seed in range(20):
        loans = make_months(1, 1000, seed=seed)
        rng = np.random.default_rng(seed + 100)
        loans["code"] = rng.choice([f"k{index}" for index in range(40)], len(loans))
        gap = np.ptp((loans["score"] >= 0.5).groupby(loans["sex"]).mean())
        features = rank_features(loans, tolerance=gap + 0.001)["feature"]
        assert features[0] == "debt"
        ranked += features.isin(["noise", "branch", "code"]).any()
    assert ranked <= 2


def test_ranking_is_invariant_to_row_order_and_seed(make_months):
    loans = make_months(1, 3000)
    shuffled = loans.sample(frac=1, random_state=1)
    pd.testing.assert_frame_equal(rank_features(loans), rank_features(shuffled, seed=5))


def test_psi_is_zero_beyond_tolerance(make_months):
    table = rank_features(make_months(2, 3000, drift=1.5))
    assert (table["psi"] == 0).all()
    assert table["move_at_stable"].abs().is_monotonic_decreasing
