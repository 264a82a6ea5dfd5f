"""
Telling speakers apart
======================

Nine speakers say the same two vowels (Kudo, Toyama and Shimbo 1999, as carried by sktime). Each
utterance has 12 channels and 7 to 29 time points, and goes to the classifier as it is, in a list.
``embed`` then shows how the network has arranged utterances that it never saw.
"""

import matplotlib.pyplot as plt
from sklearn.manifold import TSNE
from sktime.datasets import load_japanese_vowels

from sktime_ext import ConformerClassifier
from sktime_ext.plot import TrainingCurveDisplay

X, y = load_japanese_vowels(split="train", return_type="df-list")
X_test, y_test = load_japanese_vowels(split="test", return_type="df-list")

model = ConformerClassifier(max_epochs=25, random_state=0).fit(X, y)
print(f"Test accuracy: {model.score(X_test, y_test):.1%}")

# %%
# The training loss stays above zero because it is measured on distorted utterances.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
TrainingCurveDisplay.from_estimator(model, ax=left)
points = TSNE(random_state=0).fit_transform(model.embed(X_test))
for speaker in model.classes_:
    right.scatter(*points[y_test == speaker].T, s=12, label=speaker)
right.set(title="Test utterances, embedded", xticks=[], yticks=[])
right.legend(title="Speaker", loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()
