import numpy as np
import pytest
from scipy.stats import binom, binomtest

from fairlib.metrics.alerts import disparity, simulate_alert_rate


def test_interval_combines_scipy_wilson_intervals():
    group, reference = (
        binomtest(56, 70).proportion_ci(method="wilson"),
        binomtest(48, 80).proportion_ci(method="wilson"),
    )
    result = disparity([[32, 48], [14, 56]], 0)
    assert result.low[1] == pytest.approx(0.2 - np.hypot(0.8 - group.low, reference.high - 0.6))
    assert result.high[1] == pytest.approx(0.2 + np.hypot(group.high - 0.8, 0.6 - reference.low))


@pytest.mark.parametrize("tolerance", [0, 0.05])
@pytest.mark.parametrize("sizes", [(5, 40), (30, 30), (150, 100)])
def test_exact_false_alarm_rate_at_tolerance(sizes, tolerance):
    positives = np.stack(np.meshgrid(*(np.arange(n + 1) for n in sizes)), axis=-1)
    alerts = disparity(
        np.stack([sizes - positives, positives], axis=-1), 0, tolerance=tolerance
    ).alert.any(-1)
    for rate in (0.01, 0.1, 0.3, 0.5, 0.9):
        probabilities = binom.pmf(positives, sizes, [rate, rate + tolerance]).prod(-1)
        # With no tolerance both sides count in full, and a score interval is 95% only on average.
        assert probabilities[alerts].sum() <= (0.05 if tolerance else 0.055)


def test_familywise_false_alarm_rate():
    assert 0 < simulate_alert_rate([[80, 20]] * 10, 0, 20_000, tolerance=0) <= 0.05


def test_absent_group_is_undefined_and_raises_no_alert():
    result = disparity([[90, 10], [0, 0], [0, 100]], 0)
    assert np.isnan([result.spd[1], result.low[1], result.high[1]]).all()
    assert result.alert.tolist() == [False, False, True]
