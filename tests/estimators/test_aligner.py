import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import orthogonal_procrustes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from torch.nn.functional import cross_entropy

from sktime_ext.estimators._contrastive import ContrastiveTask
from sktime_ext.estimators.aligner import ContrastiveAligner

seeds = pytest.mark.parametrize("seed", range(3))


def views(n, seed=0, noise=0.5, widths=(20, 24)):
    """Return two noisy linear images of the same meanings, each stressing its own directions."""
    rng = np.random.default_rng(seed)
    meanings = rng.normal(size=(n, 16))
    return [
        rng.permutation(meanings + rng.normal(0, noise, meanings.shape), axis=1)
        / np.arange(1, 17)
        @ rng.normal(size=(16, width))
        + 3
        for width in widths
    ]


def fitted(X, Y, **parameters):
    return ContrastiveAligner(random_state=0, device="cpu", **parameters).fit(X, Y)


def top_1(a, b):
    return np.mean((normalize(a) @ normalize(b).T).argmax(axis=1) == np.arange(len(a)))


@seeds
@pytest.mark.parametrize("widths", [(20, 24), (300, 400)])
def test_exact_linear_images_are_aligned(seed, widths):
    X, Y = views(400, seed, 0, widths)
    aligner = fitted(X[:100], Y[:100])
    assert aligner.score(X[100:], Y[100:]) == 1
    for Z in aligner.transform(X, Y):
        assert Z.shape == (400, widths[0])
        assert_allclose(np.linalg.norm(Z, axis=1), 1)


@seeds
def test_it_beats_a_rotation(seed):
    X, Y = views(1000, seed, widths=(20, 20))
    a, b = X - X[:400].mean(axis=0), Y - Y[:400].mean(axis=0)
    rotated = top_1(a[400:] @ orthogonal_procrustes(a[:400], b[:400])[0], b[400:])
    assert fitted(X[:400], Y[:400]).score(X[400:], Y[400:]) > 2 * rotated


@seeds
def test_the_refinement_gains_where_the_closed_form_is_misled(seed):
    X, Y = views(3000, seed, noise=0.4)
    # A batch effect that both sides share has the highest correlation, and identifies nothing.
    rare = (
        30
        * (np.arange(3000) % 50 == 0)[:, None]
        * np.random.default_rng(seed).normal(size=(3000, 20))
    )
    X, Y = X + rare, Y + np.pad(rare, [(0, 0), (0, 4)])
    refined, closed = (fitted(X[:2500], Y[:2500], max_epochs=n) for n in ("auto", 0))
    assert refined.refinement_ > 0 == closed.refinement_
    assert refined.score(X[2500:], Y[2500:]) > closed.score(X[2500:], Y[2500:]) + 0.05


def test_a_refinement_that_does_harm_is_dropped():
    X, Y = views(600)
    aligner = fitted(X, Y, lr=1e4, max_epochs=2)
    assert (aligner.refinement_, len(aligner.history_)) == (0, 2)
    assert_array_equal(aligner.transform(X), fitted(X, Y, max_epochs=0).transform(X))


def test_the_loss_is_the_symmetric_cross_entropy():
    cosines, partners = (
        torch.rand(5, 5, generator=torch.Generator().manual_seed(0)),
        torch.arange(5),
    )
    expected = (
        cross_entropy(cosines / 0.1, partners) + cross_entropy(cosines.T / 0.1, partners)
    ) / 2
    assert_allclose(ContrastiveTask(0.1)(cosines, {"repeats": None}, None), expected, rtol=1e-6)


def test_score_is_top_1_retrieval_in_bounded_memory():
    X, Y = views(10_000)
    aligner = fitted(X[:300], Y[:300])
    assert aligner.score(X[:2500], Y[:2500]) == top_1(*aligner.transform(X[:2500], Y[:2500]))
    tracemalloc.start()
    aligner.score(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000**2 / 8


@seeds
def test_repeated_rows_are_no_wrong_answers(seed):
    X, Y = views(600, seed, noise=0)
    images = X.repeat(3, axis=0)
    captions = Y.repeat(3, axis=0) + np.random.default_rng(seed).normal(0, 1e-3, (1800, 24))
    assert fitted(images[:900], captions[:900]).score(images[900:], captions[900:]) == 1
    assert fitted(captions[:900], images[:900]).score(captions[900:], images[900:]) == 1


@seeds
@pytest.mark.parametrize("fault", ["sentinel", "units"])
@pytest.mark.filterwarnings("ignore:1 outlier")
def test_a_sentinel_row_and_mixed_units_do_little_harm(seed, fault):
    X, Y = views(900, seed)
    clean = fitted(X[:400], Y[:400]).score(X[400:], Y[400:])
    if fault == "sentinel":
        X[7] = -9999
    else:
        X = X * np.logspace(-6, 6, 20)
    assert fitted(X[:400], Y[:400]).score(X[400:], Y[400:]) > clean - 0.05


@pytest.mark.parametrize(
    "wrap",
    [np.ndarray.tolist, pd.DataFrame, pl.DataFrame, torch.tensor, lambda a: pd.Series(list(a))],
)
def test_any_container(wrap):
    X, Y = views(60)
    expected = fitted(X, Y).transform_y(Y)
    assert_allclose(fitted(wrap(X), wrap(Y)).transform_y(wrap(Y)), expected, atol=1e-7)


def test_a_refined_fit_repeats_saves_and_ignores_later_parameters():
    X, Y = views(600)
    aligner = fitted(X, Y, max_epochs=3)
    expected, archive = aligner.transform(X, Y), skops.io.dumps(aligner)
    assert skops.io.get_untrusted_types(data=archive) == [
        f"{ContrastiveAligner.__module__}.ContrastiveAligner"
    ]
    copies = [
        skops.io.loads(archive, trusted=[ContrastiveAligner]),
        pickle.loads(pickle.dumps(aligner)),
        fitted(X, Y, max_epochs=3),
        aligner.set_params(**dict.fromkeys(aligner.get_params(), 2)),
    ]
    for copy in copies:
        assert_array_equal(copy.transform(X, Y), expected)


def test_grid_search():
    search = GridSearchCV(ContrastiveAligner(random_state=0), {"n_components": [2, 16]}, cv=2)
    assert search.fit(*views(200)).best_params_ == {"n_components": 16}


def test_bad_input_is_named():
    X, Y = views(40)
    named = pd.DataFrame(Y).add_prefix("c")
    aligner = fitted(X, named)
    for call, message in [
        (lambda: fitted(X, Y[1:]), "X has 40 rows and Y has 39"),
        (lambda: fitted(X, np.where(Y[3, 3] == Y, np.nan, Y)), "Y contains NaN"),
        (lambda: fitted(X, np.ones_like(Y)), "All rows of Y are equal"),
        (lambda: fitted(X, Y, n_components=21), "narrower side has 20"),
        (lambda: aligner.transform_y(X), "Y has 20 features"),
        (lambda: aligner.transform_y(named.iloc[:, ::-1]), "the order"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_it_takes_y_and_weights_as_cca_does():
    X, Y = views(200)
    with sklearn.config_context(enable_metadata_routing=True):
        aligner = ContrastiveAligner(max_epochs=0).set_score_request(sample_weight=True)
        pipeline = make_pipeline(aligner).fit(X, y=Y)
        assert pipeline.score(X, Y) == aligner.score(X, y=Y) > 0.5
    assert_allclose(aligner.transform(X, y=Y)[1], aligner.transform_y(Y))
    is_found = (aligner.transform(X) @ aligner.transform_y(Y).T).argmax(axis=1) == np.arange(200)
    assert aligner.score(X, Y, sample_weight=is_found) == 1
