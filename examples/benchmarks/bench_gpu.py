"""Training and prediction of both neural estimators on a GPU, beside their peers.

All data is simulated. The peers are torchaudio's Conformer and easy-tpp's THP; bench_conformer.py
and bench_hawkes.py say how to install them. Without CUDA this runs on the CPU, slowly.
"""

from functools import partial

import numpy as np
import torch
from conformer_peer import TorchaudioClassifier
from event_peers import EasyTHP
from harness import best_times, run, table

from sktime_ext import ConformerClassifier, TransformerHawkesRegressor
from sktime_ext.datasets import make_hawkes

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEADER = "seconds", "ours", "peer", "peer / ours"


def race(name, model, ours, peer_epoch, peer_prediction):
    """Return rows for the fastest epoch of the fitted `model`, and for the prediction `ours`."""
    times = best_times({"epoch": peer_epoch, "ours": ours, "peer": peer_prediction}, repeats=2)
    epoch = min(row["dur"] for row in model.history_)
    return [
        (f"{name}, an epoch", epoch, times["epoch"], times["epoch"] / epoch),
        (f"{name}, prediction", times["ours"], times["peer"], times["peer"] / times["ours"]),
    ]


def conformer(_):
    rng, rows = np.random.default_rng(0), []
    for name, longest, batch_size, sizes in [
        ("default network", 100, 32, {}),
        ("256 wide, 6 blocks", 1000, 128, {"d_model": 256, "n_layers": 6, "subsampling": 4}),
    ]:
        lengths = rng.integers(longest // 5, longest, 2048)
        X, y = [rng.standard_normal((40, n), np.float32) for n in lengths], lengths % 10
        settings = {"batch_size": batch_size, "max_epochs": 3, "device": DEVICE}
        model = ConformerClassifier(**sizes, **settings, blend=0).fit(X, y)
        peer = TorchaudioClassifier(model, DEVICE)
        calls = partial(peer.epoch, X, y, batch_size), partial(peer.predict, X, 256)
        rows += race(name, model, partial(model.predict, X), *calls)
    table(HEADER, rows)


def hawkes(_):
    X, rows = make_hawkes(4096, random_state=0), []
    X = [sequence.head(64) for sequence in X if len(sequence) > 1]  # one window each
    for batch_size in (64, 512):
        model = TransformerHawkesRegressor(batch_size=batch_size, max_epochs=3, device=DEVICE)
        model.fit(X)
        peer = EasyTHP(len(model.types_), 1e-3, batch_size, DEVICE)
        calls = (partial(method, peer.pad(X)) for method in (peer.epoch, peer.predict_events))
        rows += race(f"batches of {batch_size}", model, partial(model.predict_events, X), *calls)
    table(HEADER, rows)


if __name__ == "__main__":
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "No CUDA device")
    run(__doc__, conformer, hawkes)
