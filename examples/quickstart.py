"""Cross-validate the quick classifier and then the Conformer on recordings, and draw the result.

With no argument the task is to tell nine speakers apart, in the Japanese Vowels data that sktime
carries (Kudo, Toyama and Shimbo 1999). Given a folder of WAV files named LABEL_anything.wav, it
is to tell their labels apart.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import soundfile
from scipy.signal import resample_poly
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from sktime_ext import ConformerClassifier, HiPPOClassifier, STFTFeaturizer, ZCAWhitener


def japanese_vowels():
    """Return utterances of 12 coefficients by 7 to 29 time points, speakers and a featurizer."""
    from sktime.datasets import load_japanese_vowels

    frames, speakers = load_japanese_vowels(return_type="df-list")
    cases = [frame.to_numpy().T for frame in frames]
    return cases, speakers, ZCAWhitener()  # the coefficients describe a spectrum already


def recordings(folder):
    """Return mono waveforms at the folder's lowest sampling rate, labels and a featurizer."""
    paths = sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() == ".wav")
    if not paths:
        raise SystemExit(f"There are no WAV files in {folder}.")
    if unlabelled := [path.name for path in paths if "_" not in path.stem]:
        raise SystemExit(f"Files must be named LABEL_anything.wav; {unlabelled[0]} is not.")
    sounds = [soundfile.read(path, dtype="float32", always_2d=True) for path in paths]
    if empty := [path for path, (wave, _) in zip(paths, sounds, strict=True) if len(wave) == 0]:
        raise SystemExit(f"{empty[0]} holds no samples.")
    rate = min(own_rate for _, own_rate in sounds)
    waves = [resample_poly(wave.mean(axis=1), rate, own_rate) for wave, own_rate in sounds]
    featurizer = STFTFeaturizer(
        n_fft=2 ** round(np.log2(0.032 * rate)),
        hop_length=rate // 100,
        n_mels=40,
        sample_rate=rate,
        output="sequence",
    )
    return waves, np.array([path.stem.split("_")[0] for path in paths]), featurizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="WAV files named LABEL_anything.wav")
    parser.add_argument("--figure", default="quickstart.png", help="where to save the figure")
    arguments = parser.parse_args()
    X, y, featurizer = recordings(arguments.folder) if arguments.folder else japanese_vowels()
    print(f"{len(X)} recordings of {len(set(y))} classes", flush=True)

    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    keep = {"return_estimator": True, "return_indices": True, "error_score": "raise"}
    for classifier in (
        HiPPOClassifier(random_state=0),
        ConformerClassifier(max_epochs=25, random_state=0),
    ):
        results = cross_validate(make_pipeline(featurizer, classifier), X, y, cv=folds, **keep)
        print(
            f"{type(classifier).__name__}: accuracy {results['test_score'].mean():.1%} over three "
            f"folds, {np.median(results['fit_time']):.1f} s per fit",
            flush=True,
        )

    predicted = np.empty_like(y)
    for model, held_out in zip(results["estimator"], results["indices"]["test"], strict=True):
        predicted[held_out] = model.predict([X[i] for i in held_out])
    plt.rcParams["text.parse_math"] = False  # labels are file names, not formulas
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    left.imshow(model[0].transform(X[:1])[0], origin="lower", aspect="auto")
    left.set(title=f"What the Conformer reads: a case of {y[0]}", xlabel="Frame", ylabel="Band")
    ConfusionMatrixDisplay.from_predictions(y, predicted, ax=right, colorbar=False)
    right.set_title("The Conformer's held-out predictions")
    figure.savefig(arguments.figure)
    print(f"Saved {arguments.figure}")


if __name__ == "__main__":
    main()
