"""Check the written findings of the thesis chapters against the stored results."""

import pandas as pd

import fairlib
from fairlib.papers.intervals import compute_conditional_interval
from fairlib.papers.thesis import description
from fairlib.papers.thesis.comparison import compute_differences
from fairlib.papers.thesis.leak import LeakageStudy
from fairlib.papers.thesis.protocol import (
    VARIANTS,
    build_leakage_study,
    build_thesis_study,
    build_variant,
)
from fairlib.papers.thesis.replication import load_replay
from fairlib.papers.thesis.results import ThesisResults, load_published


def test_men_default_more_often():
    taiwan = fairlib.load("taiwan")
    rates = taiwan.y.groupby(taiwan.groups).mean()
    assert 0 < rates["male"] - rates["female"] < 0.05


def test_sets_and_grids_match_published_tables():
    directions = description.build_directions_table(
        description.count_shifted_cells(fairlib.load("taiwan"), 0)
    )
    assert directions.frame.equals(directions.printed)
    grids = description.build_grid_table()
    assert grids.frame.compare(grids.printed).index.tolist() == [("Logistic regression", "alpha")]


def test_published_census_aod_and_spd_have_opposite_signs():
    before = (
        load_published()
        .query("study == 'periods' and stage == 'without'")
        .groupby("metric")["value"]
    )
    assert before.max()["spd"] < 0 < before.min()["aod"]


def test_leakage_increases_recall_only_on_other_period():
    study = build_leakage_study()
    leaked, unleaked = (
        ThesisResults(study, read_results=LeakageStudy.get_leaked_results),
        ThesisResults(study),
    )
    within, across = (
        compute_differences(leaked, unleaked, [key]).groupby("Model").mean()
        for key in ("held-out", "other")
    )
    assert (across["Recall"] > 0).all()
    assert across["Recall"].median() > 0.1
    assert across["SPD"].abs().median() > 0.02
    assert within.abs().max(axis=None) < across["Recall"].median() / 4


def test_only_ranker_variant_is_significant():
    reference = ThesisResults(build_thesis_study("taiwan", "test"))
    fold_values = pd.concat(
        {
            name: compute_differences(ThesisResults(build_variant(name)), reference)
            for name in VARIANTS
        }
    )
    grouped = fold_values.groupby(level=[0, 1])
    means, margins = (
        grouped.mean(),
        grouped.agg(lambda folds: compute_conditional_interval(folds).half_width),
    )
    is_significant = means.abs() > margins
    expected = [("unscaled-ranker", "Massaging: LR"), ("unscaled-ranker", "Massaging: RF")]
    assert means.index[is_significant.any(axis=1)].tolist() == expected
    assert is_significant.loc[expected, "SPD"].all()
    assert means.loc[expected, "SPD"].between(-0.01, 0).all()
    high_variance = margins.filter(regex="Massaging: DT|NN", axis=0)
    assert (high_variance["AOD"] > 0.01).all()


def test_library_versions_explain_most_massaging_recall_difference():
    query = "table == 14 and classifier == 'lr' and metric == 'recall'"
    pinned, latest = (load_replay(key).query(query).set_index("scenario") for key in ("", "today"))
    reference = (
        ThesisResults(build_thesis_study("taiwan", "test"))
        .compute_focus_means("recall")
        .loc["massaging", "lr"]
    )
    excess = reference - pinned["printed"]
    assert (excess > 0.01).all()
    assert (latest["replayed"] - pinned["replayed"]).mean(skipna=False) > excess.mean() / 2
