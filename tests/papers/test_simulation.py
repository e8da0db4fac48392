import numpy as np
import pytest

from fairlib.errors import InputError
from fairlib.papers.towerdebias.simulation import NormalModel, run_simulation


@pytest.mark.parametrize("covariance", [0, 0.3, 0.9])
def test_closed_form_with_unit_parameters(covariance):
    expected = np.sqrt((1 + covariance) / 2) - covariance
    assert NormalModel(covariance).compute_reduction() == pytest.approx(expected)


@pytest.mark.parametrize("parameters", [(0.5, 2, 3, 4, 2), (-0.6, 1, 4, 1, 3), (0.4, -3, 1, 2, 1)])
def test_large_sample_matches_closed_form(parameters):
    model = NormalModel(*parameters)
    assert model.simulate_reduction(200_000, seed=0) == pytest.approx(
        model.compute_reduction(), abs=0.01
    )


def test_invalid_covariance_raises_input_error():
    with pytest.raises(InputError, match="not positive definite"):
        run_simulation(covariances=[1.5])
