"""ContrastiveAligner: retrieval of translations beside linear peers, and cost at a million pairs.

``stsb.py`` says where the data is from.
"""

import numpy as np
import stsb
from harness import peak_megabytes, run, table, timed
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from sktime_ext import ContrastiveAligner, ZCAWhitener

SIZES = 300, 2000, 10_413


def top_1(a, b):
    return 100 * np.mean((normalize(a) @ normalize(b).T).argmax(axis=1) == np.arange(len(a)))


def procrustes(X, Y, queries, index):
    x_mean, y_mean = X.mean(axis=0), Y.mean(axis=0)
    left, _, right = np.linalg.svd((X - x_mean).T @ (Y - y_mean), full_matrices=False)
    return top_1((queries - x_mean) @ left, (index - y_mean) @ right.T)


def ridge(X, Y, queries, index):
    return top_1(Ridge().fit(X, Y).predict(queries) - Y.mean(axis=0), index - Y.mean(axis=0))


def best_cca(X, Y, queries, index):
    """Return the best test score of six shrunk CCAs, which flatters them."""
    scores = []
    for shrinkage in (0.01, 0.1, 0.5):
        x, y = (ZCAWhitener(shrinkage=shrinkage).fit(each) for each in (X, Y))
        left, values, right = np.linalg.svd(x.transform(X).T @ y.transform(Y), False)
        a, b = x.transform(queries) @ left, y.transform(index) @ right.T
        scores += [top_1(a, b), top_1(a * values, b * values)]
    return max(scores)


def translations(data):
    X, Y, queries, index = stsb.translation_vectors(data)
    ContrastiveAligner(max_epochs=1).fit(X[:600], Y[:600])  # load torch's optimiser

    def row(n):
        fits = [
            timed(lambda s=s: ContrastiveAligner(random_state=s).fit(X[:n], Y[:n]))
            for s in range(3)
        ]
        scores = [100 * aligner.score(queries, index) for aligner, _ in fits]
        peers = (peer(X[:n], Y[:n], queries, index) for peer in (best_cca, procrustes, ridge))
        return n, np.mean(scores), min(scores), *peers, np.mean([seconds for _, seconds in fits])

    header = "ContrastiveAligner", "worst of 3 seeds", "best of six CCAs", "Procrustes", "Ridge"
    table(("pairs", *header, "our fit, s"), map(row, SIZES))


def scale(data):
    rng = np.random.default_rng(0)

    def row(n):
        X = rng.standard_normal((n, 64), np.float32)
        Y = X + 2 * rng.standard_normal((n, 64), np.float32)  # noisy enough to need training
        aligner = ContrastiveAligner(random_state=0)
        peak, seconds = timed(lambda: peak_megabytes(lambda: aligner.fit(X, Y)))
        return f"{n:,}", 2 * X.nbytes / 1e6, peak, seconds, len(aligner.history_)

    header = "pairs of 64 columns", "input, MB", "peak, MB", "fit, s", "epochs"
    table(header, map(row, (10**5, 10**6)))


if __name__ == "__main__":
    run(__doc__, translations, scale)
