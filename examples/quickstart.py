"""Three jobs on real data: classify recordings, find an anomaly, and forecast. Draws all three.

sktime carries the data: Japanese Vowels (Kudo, Toyama and Shimbo 1999), an electrocardiogram of the
MIT-BIH Arrhythmia Database (Moody and Mark 2001), and airline passengers (Box and Jenkins 1976).
Given a folder of WAV files named LABEL_anything.wav, the first job is to tell their labels apart.
"""

import argparse
from importlib.resources import files
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import soundfile
from scipy.signal import resample_poly
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sktime.datasets import load_airline, load_japanese_vowels

from sktime_ext import (
    HiPPOAnomalyDetector,
    HiPPOClassifier,
    HiPPOForecaster,
    STFTFeaturizer,
    ZCAWhitener,
)
from sktime_ext.plot import AnomalyDisplay, SeriesForecastDisplay


def japanese_vowels():
    """Return utterances of 12 coefficients by 7 to 29 time points, speakers and a featurizer."""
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


def classify(X, y, featurizer, ax):
    model = make_pipeline(featurizer, HiPPOClassifier(random_state=0))
    predicted = cross_val_predict(model, X, y, cv=StratifiedKFold(3, shuffle=True, random_state=0))
    ConfusionMatrixDisplay.from_predictions(y, predicted, ax=ax, cmap="Blues", colorbar=False)
    return f"Classify {len(X)} recordings: {np.mean(predicted == y):.1%} right"


def find_anomaly(axes):
    beats = pd.read_csv(files("sktime.datasets") / "data/mitdb/mitdb.csv")["data"].to_numpy()
    known = beats[: len(beats) // 2]
    detector = HiPPOAnomalyDetector().fit([known])
    # The default threshold is cautious after only a dozen beats.
    detector.threshold_ = 1.2 * detector.score_points([known])[0].max()
    display = AnomalyDisplay.from_estimator(detector, beats, ax=axes)
    return f"Find an early heartbeat: highest score at sample {display.scores.argmax():,}"


def forecast(ax):
    passengers = load_airline()
    X, y = pd.DataFrame({"month": passengers.index.to_timestamp()}), passengers.to_numpy()
    model = HiPPOForecaster(24).fit(X[:-24], y[:-24])
    SeriesForecastDisplay.from_estimator(model, X[-24:], y[-24:], ax=ax)
    error = np.mean(abs(model.predict(X[-24:]) / y[-24:] - 1))
    return f"Forecast two years: {error:.1%} mean error"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="WAV files named LABEL_anything.wav")
    parser.add_argument("--figure", default="quickstart.png", help="where to save the figure")
    arguments = parser.parse_args()
    labelled = recordings(arguments.folder) if arguments.folder else japanese_vowels()

    plt.rcParams["text.parse_math"] = False  # labels are file names, not formulas
    panels = [["classes", "beats", "forecast"], ["classes", "scores", "forecast"]]
    layout = {"figsize": (15, 4), "width_ratios": [3, 5, 4], "layout": "constrained"}
    figure, axes = plt.subplot_mosaic(panels, **layout)

    def report(panel, result):
        print(result, flush=True)
        axes[panel].set_title(result)

    print("The first run also compiles the kernels.", flush=True)
    report("classes", classify(*labelled, axes["classes"]))
    report("beats", find_anomaly([axes["beats"], axes["scores"]]))
    report("forecast", forecast(axes["forecast"]))
    figure.savefig(arguments.figure)
    print(f"Saved {arguments.figure}")


if __name__ == "__main__":
    main()
