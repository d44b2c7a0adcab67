import pickle

import numpy as np
import pytest
from scipy import sparse

from stepsize.theory import RankEstimator, estimate_ranks

SPECTRUM = 1 / np.arange(1, 201)
ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((200, 200)))[0]


def draw(rng, rows, normalised=False):
    x = rng.standard_normal((rows, 200)) * SPECTRUM**0.5 @ ROTATION
    return x / np.linalg.norm(x, axis=1, keepdims=True) if normalised else x


def truth(spectrum):
    trace, square = spectrum.sum(), spectrum @ spectrum
    return {"trace": trace, "trace_of_square": square, "r": trace / spectrum.max(), "R": trace**2 / square}


def test_the_three_estimators_match_their_definitions():
    x = draw(np.random.default_rng(1), 50) + 0.1
    gram, found = x @ x.T, estimate_ranks(x)
    lengths = np.diag(gram)
    assert found.rows == 50
    assert found.trace.value == pytest.approx(lengths.mean())
    assert found.trace_of_square.value == pytest.approx(np.mean(gram[~np.eye(50, dtype=bool)] ** 2))
    assert found.plug_in.trace_of_square == pytest.approx(np.mean(gram**2))
    assert found.gaussian_moment.trace_of_square == pytest.approx(lengths.var() / 2 + gram.mean() ** 2)


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    ("rows", "settings"), [(32, {}), (200, {"capacity": 48}), (48, {"sketch": 48})], ids=str
)
def test_unbiased_with_intervals_that_cover(rows, settings, normalised):
    rng = np.random.default_rng(2)
    spectrum = np.mean((draw(rng, 50_000, True) @ ROTATION.T) ** 2, axis=0) if normalised else SPECTRUM
    found = [estimate_ranks(draw(rng, rows, normalised), seed=seed, **settings) for seed in range(1000)]
    for name, true in truth(spectrum).items():
        if name == "trace" and normalised:
            continue
        value, low, high = np.transpose([getattr(one, name) for one in found])
        assert 0.85 <= np.mean((low <= true) & (true <= high)) <= 0.955, name
        if name.startswith("trace"):
            assert abs(value.mean() - true) < 3 * value.std() / len(value) ** 0.5, name


def test_chunks_pickles_and_merges_change_nothing():
    x = draw(np.random.default_rng(3), 300)
    whole = estimate_ranks(x, capacity=64)
    streamed = RankEstimator(capacity=64).update(x[0]).update(x[:0]).update(sparse.csr_array(x[1:100]))
    assert pickle.loads(pickle.dumps(streamed)).update(x[100:]).estimate().r == pytest.approx(whole.r)
    merged = RankEstimator().merge(RankEstimator().update(x[:70])).merge(RankEstimator().update(x[70:]))
    assert merged.estimate().r == pytest.approx(estimate_ranks(x).r)


def test_merging_full_samples_of_unlike_streams_stays_unbiased():
    rng = np.random.default_rng(4)
    parts = [3 * draw(rng, 100), draw(rng, 400)[:, ::-1]]
    expected = estimate_ranks(np.vstack(parts)).trace_of_square.value
    found = []
    for seed in range(200):
        first, second = (RankEstimator(capacity=64, seed=seed).update(part) for part in parts)
        found.append(first.merge(second).estimate().trace_of_square.value)
    assert np.mean(found) == pytest.approx(expected, rel=0.04)


def test_a_hundred_million_columns_in_bounded_memory():
    rng = np.random.default_rng(5)
    used = np.sort(rng.choice(10**8, 200, replace=False))
    estimator, x = RankEstimator(capacity=256), draw(rng, 1000)
    for chunk in np.split(x, 10):
        parts = (chunk.ravel(), np.tile(used, 100), np.arange(101) * 200)
        estimator.update(sparse.csr_array(parts, shape=(100, 10**8)))
    assert len(pickle.dumps(estimator)) < 17_000_000
    assert estimator.estimate().R.value == pytest.approx(truth(SPECTRUM)["R"], rel=0.15)


def test_too_few_rows_give_an_error_or_an_open_interval():
    with pytest.raises(ValueError, match="at least 4 rows"):
        estimate_ranks(np.ones(1000))
    unresolved = estimate_ranks(np.eye(8, 1000)).R
    assert unresolved.low > 1 and unresolved.high == np.inf
    wide = estimate_ranks(np.random.default_rng(6).standard_normal((6, 100_000)), sketch=64).R
    assert wide.low > 10 and wide.high == np.inf


def test_bad_rows_are_named_and_leave_no_trace():
    estimator = RankEstimator().update(np.ones((5, 3)))
    with pytest.raises(ValueError, match="row 6, column 2"):
        estimator.update([[1, 1, 1], [1, 1, np.inf]])
    with pytest.raises(ValueError, match="4 columns but earlier ones had 3"):
        estimator.update(np.ones(4))
    with pytest.raises(ValueError, match="capacity, sketch and seed"):
        estimator.merge(RankEstimator(seed=1))
    found = estimator.estimate()
    assert (found.rows, found.r.value, found.R.value) == pytest.approx((5, 1, 1))
