"""`BlindParity` as an in-processing stage of a study."""

from dataclasses import replace
from typing import Any

from fairlib.mitigators.adapter import wrap_estimator
from fairlib.mitigators.blind.estimator import BlindParity
from fairlib.mitigators.stages import InProcessor

NAME, REVISION = "blind-parity", 1


def build_blind_parity_stage(**settings: Any) -> InProcessor:
    """Return a stage that wraps each classifier in `BlindParity` and hides sensitive columns."""
    stage = wrap_estimator(BlindParity(None, **settings), NAME)
    revision = f"{REVISION} {sorted(settings.items())}"
    return replace(stage, revision=revision, blind=True, cost_factor=12, tolerance=0.02)


BLIND_PARITY = build_blind_parity_stage()
