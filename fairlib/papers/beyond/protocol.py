"""Plans for the stored results of the book's third part."""

from fairlib.papers.beyond.adaptation import ADAPTATION_EXPERIMENT
from fairlib.papers.beyond.benchmark import REPEAT_COUNTS, TRIALS, MitigatorBenchmark
from fairlib.papers.beyond.detection import DETECTION_EXPERIMENT
from fairlib.runner.tasks import Plan


def build_plans() -> list[Plan]:
    """Return the plans of ``fairlib reproduce beyond``. Breaking points reuse the thesis's fits."""
    return [
        *(MitigatorBenchmark(trial).study.plan for trial in TRIALS),
        ADAPTATION_EXPERIMENT.build_plan("taiwan", splits=100, draws=10),
        DETECTION_EXPERIMENT.build_plan("taiwan", splits=40, draws=10),
    ]


def build_repeat_plans() -> list[Plan]:
    """Return the plans of the benchmark's repeats and subsamples."""
    benchmarks = [MitigatorBenchmark(trial, repeated=True) for trial in REPEAT_COUNTS]
    return [study.plan for benchmark in benchmarks for study in benchmark.extra_studies]
