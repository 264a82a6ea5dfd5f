"""Readers of the public data sets that several benchmarks use.

``spoken_digits/``: the recordings of https://github.com/Jakobovski/free-spoken-digit-dataset
``archive/NAME/``: the ``.ts`` files of https://timeseriesclassification.com (UCR and UEA)
"""

import numpy as np
from scipy.io import wavfile


def spoken_digits(data):
    """Return the float32 waveforms, digits, speakers, and a mask of the official test set."""
    paths = sorted((data / "spoken_digits").glob("*.wav"))
    if not paths:
        raise SystemExit(f"No WAV files in {data / 'spoken_digits'}; see --data.")
    digits, speakers, takes = np.array([path.stem.split("_") for path in paths]).T
    waves = [wavfile.read(path)[1].astype(np.float32) / 2**15 for path in paths]
    return waves, digits, speakers, takes.astype(int) < 5


def archive(data, name, split):
    """Return a list of (n_channels, n_timepoints) cases and their labels; split: TRAIN or TEST."""
    text = (data / "archive" / name / f"{name}_{split}.ts").read_text(encoding="utf-8")
    rows = [line.split(":") for line in text.splitlines() if line and line[0] not in "#@%"]
    cases = [np.array([channel.split(",") for channel in row[:-1]], float) for row in rows]
    return cases, np.array([row[-1].strip() for row in rows])
