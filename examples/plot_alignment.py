"""
Retrieval across two encoders
=============================

Two encoders give the same items vectors in unrelated bases. ``ContrastiveAligner`` learns a shared
basis from items that both have encoded. A query from one encoder can then search the other's index.

With no argument the vectors are simulated. Given a folder with ``stsb/`` (see
``benchmarks/stsb.py``), they are word counts of English sentences and of their German translations,
each reduced by an SVD.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from sktime_ext import ContrastiveAligner

if len(sys.argv) > 1:
    from benchmarks import stsb

    X, Y, queries, index = stsb.translation_vectors(sys.argv[1])
    source = "English queries, German index"
else:
    rng = np.random.default_rng(0)
    meanings = rng.normal(size=(4200, 48))

    def simulate_encoder(width):
        """Each encoder adds its own noise, and stresses its own directions."""
        seen = rng.permutation(meanings + rng.normal(0, 0.8, meanings.shape), axis=1)
        return seen / np.arange(1, 49) ** 0.7 @ rng.normal(size=(48, width)) + 1

    X, queries = np.split(simulate_encoder(96), [3200])
    Y, index = np.split(simulate_encoder(64), [3200])
    source = "simulated encoders"

# %%
# ``score`` is the share of held-out queries whose nearest item is the right one. The usual
# alternative is a ridge regression from one space to the other.


def ridge_score(X, Y):
    predicted = Ridge().fit(X, Y).predict(queries) - Y.mean(axis=0)
    similarity = normalize(predicted) @ normalize(index - Y.mean(axis=0)).T
    return np.mean(similarity.argmax(axis=1) == np.arange(len(index)))


def aligner_score(X, Y):
    return ContrastiveAligner(random_state=0).fit(X, Y).score(queries, index)


n_pairs = [100, 200, 400, 800, 1600, 3200]
figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for name, score in {"ContrastiveAligner": aligner_score, "Ridge regression": ridge_score}.items():
    ax.semilogx(n_pairs, [score(X[:n], Y[:n]) for n in n_pairs], "o-", label=name)
ax.set_xticks(n_pairs, map(str, n_pairs))
ax.minorticks_off()
ax.set(xlabel="Items encoded by both", ylabel=f"Right item ranked first, of {len(index):,}")
ax.set(title=f"Retrieval across encoders ({source})", ylim=(0, 1.02))
ax.legend()
plt.show()
