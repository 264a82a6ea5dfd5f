"""ZCAWhitener: BERT-whitening on the STS Benchmark, speed, memory and accuracy under an offset.

``stsb.py`` says where the data is from. The first run of ``similarity`` downloads
bert-base-uncased and embeds 15,000 sentences, which takes minutes on a CPU. ``few_rows`` downloads
all-MiniLM-L6-v2.
"""

import numpy as np
import stsb
from harness import compare, peak_megabytes, run, table, timed
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from zca import ZCA

from sktime_ext import ZCAWhitener
from sktime_ext._numerics.whitening.gram import centred_gram

WHITENERS = {
    "ZCAWhitener": ZCAWhitener,
    "PCA(whiten=True)": lambda: PCA(whiten=True),
    "zca package": ZCA,
    'PCA(whiten=True, svd_solver="full")': lambda: PCA(whiten=True, svd_solver="full"),
}


def similarity(data):
    sentences, scores, splits = stsb.read_pairs(data)
    embeddings = stsb.embed(sentences, stsb.BERT)

    def spearman(vectors):
        unit = normalize(vectors)
        cosines = (unit[::2] * unit[1::2]).sum(axis=1)
        return 100 * spearmanr(cosines[splits == "test"], scores[splits == "test"]).statistic

    rows = [("raw", spearman(embeddings))]
    for whitener in (ZCAWhitener(), ZCAWhitener("pca", 256)):
        rows.append((whitener, spearman(whitener.fit_transform(embeddings))))
    table(("bert-base-uncased", "test Spearman x 100"), rows)


def few_rows(data):
    sentences, scores, splits = stsb.read_pairs(data)
    train, test = (np.array(sentences)[(splits == name).repeat(2)] for name in ("train", "test"))
    chosen = np.random.default_rng(0).choice(train, 2000, replace=False)[:400]
    new = stsb.embed(test.tolist(), stsb.MINILM)

    def spearman(vectors):
        unit = normalize(vectors)
        cosines = (unit[::2] * unit[1::2]).sum(axis=1)
        return 100 * spearmanr(cosines, scores[splits == "test"]).statistic

    rows = [("none", "", spearman(new), "")]
    for name, some in {"400 at random": chosen, "the first 400": train[:400]}.items():
        X = stsb.embed(some.tolist(), stsb.MINILM)
        for shrinkage in ("few-rows", "auto", None):
            Z = ZCAWhitener(shrinkage=shrinkage).fit(X).transform(new)
            rows.append((name, shrinkage, spearman(Z), float(Z.var(axis=0).mean())))
    table(("fitted on", "shrinkage", "test Spearman x 100", "variance of new rows"), rows)


def sample(n, d, dtype, weakest=0.1):
    """Return rows whose standard deviation falls from 1 to `weakest` along rotated axes."""
    rng = np.random.default_rng(0)
    mixing = np.geomspace(1, weakest, d)[:, None] * np.linalg.qr(rng.normal(size=(d, d)))[0]
    return rng.standard_normal((n, d), dtype) @ mixing.astype(dtype)


def race(title, X, names, repeats):
    matrix = np.eye(X.shape[1], dtype=X.dtype)
    functions = {name: lambda name=name: WHITENERS[name]().fit_transform(X) for name in names}
    functions["X.T @ X and X @ W"] = lambda: (X.T @ X, X @ matrix)
    compare(title, functions, repeats)


def speed(data):
    for dtype in ("float32", "float64"):
        X = sample(100_000, 384, dtype)
        race(f"100,000 x 384 {dtype}", X, WHITENERS, 3)
        race("the same plus 100", X + 100, list(WHITENERS)[:2], 3)


def offset_speed(data):
    X = sample(70_000, 512, "float32") + 100
    race("70,000 x 512 float32, plus 100", X, list(WHITENERS)[:2], 5)
    centre = X[0].copy()
    functions = {
        "our kernel": lambda: centred_gram(X, centre, None),
        "X.T @ X": lambda: X.T @ X,
    }
    compare("its covariance's product alone", functions)


def shapes(data):
    names = list(WHITENERS)[:3]
    race("100,000 x 384 float32, ill-conditioned", sample(100_000, 384, "f4", 1e-3), names, 2)
    race("1,000 x 384 float32", sample(1000, 384, "f4"), names, 5)
    race("2,000,000 x 8 float32", sample(2_000_000, 8, "f4"), names, 3)
    race("100 x 5 float64", sample(100, 5, "f8"), names, 50)
    X = sample(1000, 384, "f4")
    fitted = {name: WHITENERS[name]().fit(X) for name in names}
    functions = {name: lambda each=each: each.transform(X[:1]) for name, each in fitted.items()}
    compare("transform of one row of 384", functions, 200)


def memory(data):
    def row(X):
        fit = lambda: ZCAWhitener().fit(X)  # noqa: E731
        return f"{X.shape} {X.dtype}", X.nbytes / 1e6, peak_megabytes(fit), timed(fit)[1]

    rng = np.random.default_rng(0)
    sizes = [((100_000, 384), "f4"), ((1_000_000, 384), "f4"), ((200, 200_000), "f8")]
    table(("fit", "input, MB", "peak, MB", "s"), (row(rng.random(*size)) for size in sizes))


def offset(data):
    def errors(dtype, shift):
        X = sample(20_000, 32, dtype) + np.dtype(dtype).type(shift)
        covariances = (np.cov(make().fit_transform(X).T) for make in WHITENERS.values())
        return f"{dtype} + {shift:g}", *(np.abs(each - np.eye(32)).max() for each in covariances)

    cases = [("float32", 1e2), ("float32", 1e4), ("float64", 1e8)]
    table(("largest error of the output's covariance", *WHITENERS), (errors(*c) for c in cases))


if __name__ == "__main__":
    run(__doc__, similarity, few_rows, speed, offset_speed, shapes, memory, offset)
