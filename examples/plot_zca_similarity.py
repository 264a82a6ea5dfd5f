"""
Sentence similarity before and after whitening
==============================================

A language model's sentence vectors share a large mean and a few dominant directions, so every
cosine is high. Whitening gives the weaker directions, which hold much of the meaning, an equal
say (Su et al. 2021).

With no argument the vectors are simulated. Given a folder with ``stsb/`` (see
``benchmarks/stsb.py``), they are bert-base-uncased's for the STS Benchmark. That needs the
``transformers`` package and, the first time, several minutes.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import spearmanr
from sklearn.preprocessing import normalize

from sktime_ext import ZCAWhitener

# %%
# Rows ``2k`` and ``2k + 1`` are a pair of sentences, with a similarity score from 0 to 5.

if len(sys.argv) > 1:
    from benchmarks import stsb

    sentences, scores, splits = stsb.read_pairs(sys.argv[1])
    vectors, held_out, source = stsb.embed(sentences, stsb.BERT), splits == "test", "STS-B, BERT"
else:
    rng = np.random.default_rng(0)
    scores = rng.uniform(0, 5, 4000)
    shared = np.clip(scores / 5 + rng.normal(0, 0.15, 4000), 0, 1)[:, None, None]
    meanings = shared**0.5 * rng.normal(size=(4000, 1, 384))
    meanings = meanings + (1 - shared) ** 0.5 * rng.normal(size=(4000, 2, 384))
    vectors = meanings.reshape(8000, 384) / np.arange(1, 385) + 0.15
    held_out, source = np.arange(4000) >= 3000, "simulated vectors"

# %%
# Whitening needs no labels. Here it sees only the training pairs' vectors.

whitener = ZCAWhitener("pca", n_components=256).fit(vectors[~held_out.repeat(2)])
versions = {"Raw": vectors, "Whitened, 256 components": whitener.transform(vectors)}

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, (name, version) in zip(axes, versions.items(), strict=True):
    unit = normalize(version)
    cosines = (unit[::2] * unit[1::2]).sum(axis=1)[held_out]
    ax.scatter(scores[held_out], cosines, s=6, alpha=0.4)
    rank = spearmanr(scores[held_out], cosines).statistic
    ax.set(title=f"{name}: Spearman {rank:.2f}", xlabel="Similarity score")
axes[0].set_ylabel("Cosine of the pair")
figure.suptitle(f"Held-out pairs ({source})")
plt.show()
