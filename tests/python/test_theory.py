import numpy as np
import pytest
from scipy import sparse

from stepsize import theory

HARMONIC = 1 / np.arange(1, 201)


def gaussian_batches(eigenvalues, batch, count):
    return np.random.default_rng(batch).standard_normal((count, batch, len(eigenvalues))) * eigenvalues**0.5


def test_ranks_of_the_harmonic_spectrum():
    ranks = theory.effective_ranks(HARMONIC[::-1])
    assert (ranks.r, ranks.R) == pytest.approx((5.878, 21.07), rel=2e-4)
    assert ranks.batch_efficiency(ranks.R + 1) == pytest.approx(0.5)


@pytest.mark.parametrize("batch", [4, 32])
def test_harmonic_rules_fit_the_means_over_batches(batch):
    ranks = theory.effective_ranks(HARMONIC)
    means = np.mean([theory.batch_rates(x) for x in gaussian_batches(HARMONIC, batch, 400)], axis=0)
    assert means == pytest.approx([ranks.harmonic_max_lr(batch), ranks.harmonic_best_lr(batch)], rel=0.04)


def test_batch_rates_match_their_definitions():
    x = gaussian_batches(HARMONIC, 7, 1)[0]
    gram = x.T @ x
    expected = (14 / np.linalg.norm(gram, 2), 7 * np.trace(gram) / np.sum(gram**2))
    assert theory.batch_rates(x) == pytest.approx(expected)
    assert theory.batch_rates(sparse.csr_array(x)) == pytest.approx(expected)


def test_gaussian_forms_match_simulation():
    eigenvalues, batch = HARMONIC[:10], 3
    x = gaussian_batches(eigenvalues, batch, 200_000)
    frobenius = np.mean(np.sum((x @ x.transpose(0, 2, 1)) ** 2, axis=(1, 2)))
    best_rate = batch * np.mean(np.sum(x**2, axis=(1, 2))) / frobenius
    ranks = theory.effective_ranks(eigenvalues)
    assert ranks.gaussian_frobenius_moment(batch) == pytest.approx(frobenius, rel=0.01)
    assert ranks.gaussian_one_step_lr(batch) == pytest.approx(best_rate, rel=0.01)


def test_demmel_number_ignores_the_null_space():
    x = gaussian_batches(HARMONIC[:6], 40, 1)[0]
    expected = np.linalg.norm(x) * np.linalg.norm(np.linalg.pinv(x), 2)
    assert theory.demmel_number(x) == pytest.approx(expected)
    assert theory.kaczmarz_rate(np.c_[x, x] * 1e-30) == pytest.approx(1 - expected**-2)


def test_mean_line_search_step():
    assert theory.mean_line_search_step([1, 0.5]) == pytest.approx((6 + 2 * 2**0.5) / 7, rel=1e-12)
    assert theory.mean_line_search_step([4e100, 0]) == pytest.approx(0.25e-100, rel=1e-12)
    for dimension, step in [(10, 1.7574), (100, 1.9646), (100_000, 1.9922)]:
        assert theory.mean_line_search_step(1 / np.arange(1, dimension + 1)) == pytest.approx(step, abs=1e-4)
    errors = np.random.default_rng(0).standard_normal((20_000, 2))
    assert np.mean([theory.line_search_step([1, 0.5], w) for w in errors]) == pytest.approx(1.2612, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.effective_ranks([]), "above zero"),
        (lambda: theory.effective_ranks([1, -1]), "eigenvalue 1 is -1"),
        (lambda: theory.effective_ranks([1]).harmonic_max_lr(0), "batch is 0"),
        (lambda: theory.mean_line_search_step([[1.0]]), "must be a vector"),
        (lambda: theory.line_search_step([1, 0], [0, 1]), "gradient"),
        (lambda: theory.batch_rates([[1, np.nan]]), "row 0, column 1"),
        (lambda: theory.demmel_number(np.zeros((2, 2))), "largest value is 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
