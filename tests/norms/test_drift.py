import random
from collections import Counter
from contextlib import suppress

import pytest

from social_harness.norms import Norm, NormError
from tests.norms.drift import Run, judge, mutants, norms, random_claims


@pytest.mark.parametrize("norm", [*norms(1), *norms(2)], ids=lambda norm: norm.name)
def test_the_fold_its_views_and_z3_agree_on_random_runs(norm):
    assert {Run(norm, seed).compare() for seed in range(5)} <= norm.ends.keys()


@pytest.mark.slow
@pytest.mark.parametrize(("version", "least"), [(1, 10), (2, 5)])
def test_nothing_that_a_small_group_refutes_is_proved_of_a_mutant(version, least):
    counts = Counter()
    for text in random.Random(0).sample(list(mutants(version)), 20):
        with suppress(NormError):
            counts += judge(Norm.parse(text))
    assert min(counts["proved"], counts["refuted"]) >= least


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_random_claims_mean_the_same_to_the_fold_and_to_both_scopes(version):
    counts = Counter()
    for seed in range(8):
        counts += judge(norm := random_claims(seed, 10, version))
        for run in range(3):
            Run(norm, run).compare()
    assert min(counts["proved"], counts["refuted"]) >= 10
