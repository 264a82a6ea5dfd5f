"""
Retrieval across two encoders
=============================

Two encoders give the same items vectors in unrelated bases. If the two are roughly linear images
of one meaning, whitening each leaves only a rotation between them, and a few items that both have
encoded fix that rotation. A query from one encoder can then search the other's index.

With no argument the vectors are simulated. Given a folder with ``stsb/`` (see
``benchmarks/stsb.py``), they are bert-base-uncased's and all-MiniLM-L6-v2's for sentences of the
STS Benchmark. That needs the ``transformers`` package and, the first time, several minutes.

The simulated encoders stress different directions, which is where whitening is needed. Those two
real ones, both of the BERT family, align as well or better after centring alone.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sktime_ext import ZCAWhitener

rng = np.random.default_rng(0)
if len(sys.argv) > 1:
    from benchmarks import stsb

    sentences, _, splits = stsb.read_pairs(sys.argv[1])
    start = 2 * (splits == "train").sum()  # the development and test sentences are enough
    distinct = rng.permutation(np.unique(sentences[start:], return_index=True)[1])
    first = stsb.embed(sentences, stsb.BERT)[start:][distinct]
    second = stsb.embed(sentences[start:], stsb.MINILM)[distinct]
    source = "BERT queries, MiniLM index"
else:
    meanings = rng.normal(size=(5000, 128))

    def simulate_encoder(width):
        """Each encoder adds its own noise, and stresses its own directions."""
        seen = rng.permutation(meanings + rng.normal(0, 0.9, meanings.shape), axis=1)
        return seen / np.arange(1, 129) ** 0.7 @ rng.normal(size=(128, width)) + 1

    first, second, source = simulate_encoder(256), simulate_encoder(192), "simulated encoders"

# %%
# The last 1,000 items are held out. Each encoder is reduced to 128 columns on its own vectors,
# and only the rotation needs items in pairs.


def hit_rates(reducer, n_pairs):
    a, b = (reducer.fit(each[:-1000]).transform(each) for each in (first, second))
    for n in n_pairs:
        rotation, _ = orthogonal_procrustes(a[:n], b[:n])
        similarity = normalize(a[-1000:] @ rotation) @ normalize(b[-1000:]).T
        yield np.mean(similarity.argmax(axis=1) == np.arange(1000))


n_pairs = [50, 100, 200, 400, 800, 1600, 3200]
reducers = {"Whiten, then rotate": ZCAWhitener("pca", 128), "Centre, then rotate": PCA(128)}

figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for name, reducer in reducers.items():
    ax.semilogx(n_pairs, list(hit_rates(reducer, n_pairs)), "o-", label=name)
ax.set_xticks(n_pairs, map(str, n_pairs))
ax.minorticks_off()
ax.set(xlabel="Items encoded by both", ylabel="Right item ranked first, of 1,000", ylim=(0, 1.02))
ax.set_title(f"Retrieval across encoders ({source})")
ax.legend()
plt.show()
