"""Cache keys of estimator objects."""

import pytest

from fairlib import ZafarClassifier, sensitivity
from fairlib.mitigators.registry import resolve_mitigator
from fairlib.models import identity


@pytest.mark.parametrize(("name", "target"), [("zafar", "zafar"), ("fair-ridge", "fair_ridge")])
def test_second_study_reads_fair_linear_fits_from_cache(name, target, loans, monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRLIB_CACHE", str(tmp_path))
    options = {"mitigators": [name], "classifiers": ["lr"], "candidates": 0, "jobs": 1}
    expected = sensitivity(loans, **options)
    monkeypatch.setattr(f"fairlib.mitigators.{target}.find_largest_slack", None)  # A refit fails.
    assert sensitivity(loans, **options)["spd"].tolist() == expected["spd"].tolist()


def test_key_depends_on_parameters_and_source_code(monkeypatch, tmp_path):
    (tmp_path / "models").mkdir()
    revisions = set()
    for source in ("EPSILON = 1", "EPSILON = 2", "EPSILON = 1"):
        (tmp_path / "models" / "solvers.py").write_text(source)
        monkeypatch.setattr(identity, "_FAIRLIB_DIGEST", identity.hash_source_files(tmp_path))
        revisions.add(resolve_mitigator("zafar").revision)
    assert len(revisions) == 2
    assert resolve_mitigator(ZafarClassifier(unfairness=0)).revision not in {None, *revisions}


class UserClassifier(ZafarClassifier):
    pass


def test_user_subclass_is_not_cached():
    assert resolve_mitigator(UserClassifier()).revision is None
