"""STFTFeaturizer and SlidingDFT beside torch.stft, librosa and scipy, with equal threads.

The part `recordings` reads ``spoken_digits/`` under --data: the recordings of
https://github.com/Jakobovski/free-spoken-digit-dataset
"""

from unittest.mock import patch

import librosa
import numpy as np
import scipy.fft
import scipy.signal
import torch
from data import spoken_digits
from harness import best_times, compare, peak_megabytes, run, table
from numpy.lib.stride_tricks import sliding_window_view

from sktime_ext import SlidingDFT, STFTFeaturizer
from sktime_ext._numerics.stft.fft import make_plan

THREADS = torch.get_num_threads()


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def peers(n_fft, hop, n_mels=None, sample_rate=None, dtype=np.float32):
    """Return each library's power spectrogram, or its log-mel bands, with the tables made once."""
    window = scipy.signal.get_window("hann", n_fft).astype(dtype)
    torch_window = torch.from_numpy(window)
    if n_mels:
        filters = librosa.filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=n_mels, dtype=dtype)
        torch_filters = torch.from_numpy(filters)

    def finish(spectra):
        power = spectra.real**2 + spectra.imag**2
        return 10 * np.log10(np.maximum(filters @ power, 1e-10)) if n_mels else power

    def by_torch(x):
        spectra = torch.stft(
            torch.from_numpy(x),
            n_fft,
            hop,
            window=torch_window,
            pad_mode="constant",
            return_complex=True,
        )
        power = spectra.real.square().addcmul_(spectra.imag, spectra.imag)  # faster than abs
        return (torch_filters @ power).clamp_(min=1e-10).log10_().mul_(10) if n_mels else power

    def by_librosa(x):
        with scipy.fft.set_workers(THREADS):
            return finish(librosa.stft(x, n_fft=n_fft, hop_length=hop, window=window))

    def by_scipy(x):
        padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)])
        frames = sliding_window_view(padded, n_fft, axis=-1)[..., ::hop, :]
        return finish(scipy.fft.rfft(frames * window, workers=THREADS).swapaxes(-1, -2))

    return {"torch.stft": by_torch, "librosa": by_librosa, "scipy.fft": by_scipy}


def race(title, X, n_fft, hop, n_mels=None, sample_rate=None, repeats=3):
    """Return a table row of milliseconds, having checked that all compute the same."""
    stft = STFTFeaturizer(
        n_fft,
        hop,
        sample_rate=sample_rate,
        n_mels=n_mels,
        scale="log" if n_mels else "power",
        output="sequence",
        n_threads=THREADS,
    ).fit(X)
    functions = {"ours": lambda: stft.transform(X)}
    ours = stft.transform(X[:1])[0]
    for name, peer in peers(n_fft, hop, n_mels, sample_rate, X[0].dtype).items():
        np.testing.assert_allclose(peer(X[0]), ours, atol=1e-3 * abs(ours).max())
        ragged = isinstance(X, list)
        functions[name] = lambda f=peer, ragged=ragged: [f(x) for x in X] if ragged else f(X)
    times = [1e3 * seconds for seconds in best_times(functions, repeats).values()]
    return title, *times, min(times[1:]) / times[0]


HEADER = "Input", "ours, ms", "torch.stft", "librosa", "scipy.fft", "fastest peer / ours"


def batch(_):
    X = noise(512, 16_000)
    table(
        HEADER,
        [
            race("512 x 16,000, power, n_fft 512", X, 512, 128),
            race("the same, 64 log-mel bands", X, 512, 128, 64, 16_000),
        ],
    )


def recordings(data):
    waves = spoken_digits(data)[0]
    table(HEADER, [race("3,000 recordings, 40 log-mel bands", waves, 256, 80, 40, 8000)])


def shapes(_):
    settings = [
        ("one case of 1,000, n_fft 64", noise(1, 1000), 64, 16, None, None, 200),
        ("one case of 16,000, 64 log-mel", noise(1, 16_000), 512, 128, 64, 16_000, 200),
        ("20,000 x 100, n_fft 32", noise(20_000, 100), 32, 8),
        ("128 x 16,000, n_fft 400, 80 log-mel", noise(128, 16_000), 400, 160, 80, 16_000),
        ("128 x 16,000, n_fft 255", noise(128, 16_000), 255, 64),
        ("128 x 16,000, n_fft 1009, a prime", noise(128, 16_000), 1009, 252),
        ("128 x 16,000 float64, n_fft 512", noise(128, 16_000, dtype=np.float64), 512, 128),
        ("one case of 4 million, n_fft 2048", noise(1, 4_000_000), 2048, 512),
        ("one case of 4 million, n_fft 16,384", noise(1, 4_000_000), 16_384, 4096),
    ]
    table(HEADER, (race(*setting) for setting in settings))


def own_fft(_):
    """Time the package's FFT against scipy's in its place, as for sizes that it has no plan for."""

    def row(n_fft, dtype):
        X = noise(256, 16_000, dtype=dtype)
        stft, no_plan = STFTFeaturizer(n_fft).fit(X), make_plan(2**20, X.dtype)
        ours = best_times({"": lambda: stft.transform(X)})[""]
        with patch("sktime_ext._numerics.stft.spectrogram.make_plan", lambda *_: no_plan):
            theirs = best_times({"": lambda: stft.transform(X)})[""]
        return n_fft, X.dtype, ours * 1e3, theirs * 1e3, theirs / ours

    sizes = [(n_fft, np.float32) for n_fft in (64, 255, 400, 512, 2048)] + [(512, np.float64)]
    table(("n_fft", "type", "own FFT, ms", "scipy.fft, ms", "gain"), (row(*size) for size in sizes))


def memory(_):
    def row(title, X, **parameters):
        stft = STFTFeaturizer(**parameters)
        output = stft.fit_transform(X).nbytes / 1e6
        seconds = best_times({"": lambda: stft.fit_transform(X)}, 1)[""]
        return (
            title,
            X.nbytes / 1e6,
            peak_megabytes(lambda: stft.fit_transform(X)) - output,
            seconds,
        )

    hour = np.random.default_rng(0).integers(-(2**15), 2**15, (1, 1, 3600 * 48_000), np.int16)
    rows = [
        row("512 x 16,000 float32", noise(512, 16_000), n_fft=512),
        row("5,120 x 16,000 float32", noise(5120, 16_000), n_fft=512),
        row("an hour at 16 kHz, float32", noise(1, 1, 3600 * 16_000), n_fft=512),
        row("an hour at 48 kHz, int16", hour),
    ]
    table(("Pooled fit_transform", "input, MB", "peak beyond input and output, MB", "s"), rows)


def sliding(_):
    n_fft, x = 1024, noise(50_000)
    windows = sliding_window_view(np.pad(x, (n_fft - 1, 0)), n_fft)
    bins = np.arange(8, 72, 8)

    def chosen_bins():  # in blocks, so that the other bins never leave the cache
        blocks = np.array_split(windows, len(x) // 512)
        return np.concatenate([scipy.fft.rfft(block, workers=THREADS)[:, bins] for block in blocks])

    compare(
        "50,000 samples, n_fft 1024, all bins",
        {
            "SlidingDFT": lambda: SlidingDFT(n_fft, n_threads=THREADS).update(x),
            "scipy.fft at every sample": lambda: scipy.fft.rfft(windows, workers=THREADS),
        },
    )
    compare(
        "The same, 8 bins",
        {
            "SlidingDFT": lambda: SlidingDFT(n_fft, bins, n_threads=THREADS).update(x),
            "scipy.fft at every sample": chosen_bins,
        },
    )


def drift(_):
    def rows():
        stream, rng = SlidingDFT(1024, np.arange(8, 72, 8)), np.random.default_rng(0)
        for sizes in [1024], [10**6] * 100:
            for size in sizes:
                chunk = rng.standard_normal(size, np.float32)
                last = stream.update(chunk)[:, -1]
            exact = np.fft.rfft(chunk[-1024:].astype(float))[stream.bins]
            yield f"{stream.n_samples_seen_:,}", float(abs(last - exact).max() / abs(exact).max())

    table(("float32 samples", "relative error"), rows())


if __name__ == "__main__":
    run(__doc__, batch, recordings, shapes, own_fft, memory, sliding, drift)
