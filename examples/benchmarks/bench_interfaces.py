"""Every public method on one case, a typical batch and ten times that, in each container.

All data is simulated. A peer gets the container that suits it best, and the neural estimators'
fits are one epoch. Peak memory is what Python and numpy allocate, output included; torch's own
buffers are not counted. The Hawkes estimator's peer is timed in bench_hawkes.py. The part
`conformer` needs ``pip install --no-deps torchaudio``. The Conformers are timed with ``blend=0``
as well as by default, since their peer is the network alone.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from bench_hippo import baseline
from bench_stft import peers as stft_peers
from conformer_peer import TorchaudioClassifier
from harness import peak_megabytes, run, table, timed
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import RBFSampler

import sktime_ext as se
from sktime_ext.events import cut_at, prefixes, to_sequences
from sktime_ext.inspection import occlusion
from sktime_ext.series import sliding_windows, to_cases

rng = np.random.default_rng(0)


def milliseconds(call):
    """Return the least time of as many calls as fit in 30 ms, after a first."""
    first = timed(call)[1]
    return 1e3 * min([first, *(timed(call)[1] for _ in range(int(np.clip(0.03 / first, 1, 50))))])


def report(typical, containers, methods):
    """Print a row for each method and container.

    `containers` maps a name to ``make(n)``. `methods` maps a name to ``prepare(X, container)``,
    which returns our call and the peer's or None; a method that fits gets at least 8 cases.
    """

    def rows():
        for method, prepare in methods.items():
            for container, make in containers.items():
                times, speed_ups = [], []
                for n in (8 if "fit" in method else 1, typical, 10 * typical):
                    ours, peer = prepare(make(n), container)
                    times.append(milliseconds(ours))
                    speed_ups.append(f"{milliseconds(peer) / times[-1]:.1f}x" if peer else "")
                yield method, container, *times, peak_megabytes(ours), *speed_ups

    sizes = "one", f"{typical:,}", f"{10 * typical:,}"
    times, speed_ups = ([f"{size}, {unit}" for size in sizes] for unit in ("ms", "speed-up"))
    table(("call", "input", *times, "peak MB", *speed_ups), rows())


def only(containers, *names):
    return {name: containers[name] for name in names}


def plain(function, **options):
    """Prepare a function that takes only X."""
    return lambda X, _: (partial(function, X, **options), None)


def labels(X):
    return np.arange(len(X)) % 2


def with_labels(_, X):
    return [X, labels(X)]


def series(length):
    return {
        "array": lambda n: rng.normal(size=(n, 1, length)),
        "ragged": lambda n: [rng.normal(size=(1, k)) for k in rng.integers(1, 2 * length, n) + 20],
        "DataFrame": lambda n: pd.DataFrame(rng.normal(size=(n, length))),
    }


def calling(models, method, peer=None, given=None):
    """Prepare `method` of each container's fitted model, on X or on ``given(model, X)``."""

    def prepare(X, container):
        model = clone(models[container]) if "fit" in method else models[container]
        arguments = given(model, X) if given else [X]
        return partial(getattr(model, method), *arguments), peer and partial(peer, X)

    return prepare


def fitted(estimator, containers, n, target=lambda X: None):
    samples = {name: make(n) for name, make in containers.items()}
    return {name: clone(estimator).fit(X, target(X)) for name, X in samples.items()}


def transformed(model, X):
    return [model.transform(X)]


def streams(make):
    rows = []
    for name, stream in make().items():
        calls = [partial(stream.update, rng.normal(size=n)) for n in (1, 10_000, 100_000)]
        rows.append((name, *map(milliseconds, calls), peak_megabytes(calls[-1])))
    table(("update, ms", "one sample", "10,000", "100,000", "peak MB"), rows)


def stft(_):
    containers, by_torch = series(2000), stft_peers(256, 64, dtype=np.float64)["torch.stft"]

    def peer(X):
        batches = X if isinstance(X, list) else [np.array(X).reshape(len(X), -1)]
        levels = [by_torch(batch).clamp_(min=1e-10).log10_() for batch in batches]
        return [(level.mean(-1), level.std(-1, correction=0)) for level in levels]

    pooled = fitted(se.STFTFeaturizer(256), containers, 8)
    complex_ = fitted(se.STFTFeaturizer(256, scale="complex", output="sequence"), containers, 8)
    methods = {
        "fit": calling(pooled, "fit"),
        "transform": calling(pooled, "transform", peer),
        "inverse_transform": calling(complex_, "inverse_transform", given=transformed),
    }
    report(100, containers, methods)
    streams(lambda: {"STFT": complex_["array"].stream(), "SlidingDFT": se.SlidingDFT(256)})


def hippo(_):
    containers, steps = series(500), np.arange(1.0, 2000)

    def peer(X):
        cases = X if isinstance(X, list) else np.array(X).reshape(len(X), 1, -1)
        return [baseline(np.ascontiguousarray(x[0]), steps, np.zeros((1, 32))) for x in cases]

    models = fitted(se.HiPPOFeaturizer(), containers, 8)
    methods = {
        "fit": calling(models, "fit"),
        "transform": calling(models, "transform", peer),
        "inverse_transform": calling(models, "inverse_transform", given=transformed),
    }
    report(300, containers, methods)
    streams(lambda: {"HiPPO": models["array"].stream()})


def tables(_):
    """Three named channels of 200 time points, in each library's tables."""

    def frames(n):
        return [pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc")) for _ in range(n)]

    def nested(n):
        return pd.DataFrame({name: list(rng.normal(size=(n, 200))) for name in "abc"})

    containers = {
        "array": lambda n: rng.normal(size=(n, 3, 200)),
        "pandas frames": frames,
        "nullable frames": lambda n: [frame.astype("Float64") for frame in frames(1)] * n,
        "polars frames": lambda n: [pl.from_pandas(frames(1)[0])] * n,
        "pyarrow tables": lambda n: [pa.table(frames(1)[0])] * n,
        "nested frame": nested,
    }
    models = fitted(se.HiPPOFeaturizer(), containers, 8)
    report(100, containers, {"HiPPO's transform": calling(models, "transform")})


def preparing(_):
    def long_table(n):
        rows = np.arange(200 * n)
        return pd.DataFrame({"id": rows // 200, "t": rows % 200, "x": rng.normal(size=len(rows))})

    containers = {"pandas": long_table, "polars": lambda n: pl.from_pandas(long_table(n))}
    report(1000, containers, {"to_cases": plain(to_cases, case="id", time="t")})

    def cut(X, _):
        y = [np.arange(2000) // 300] * len(X)
        return partial(sliding_windows, X, y, length=100, step=50), None

    report(100, only(series(2000), "array"), {"sliding_windows": cut})


def quick(_):
    containers = series(200)
    arrays = only(containers, "array")
    banks = fitted(se.HiPPOFilterBank(), arrays, 50)
    models = fitted(se.HiPPOClassifier(), containers, 50, labels)
    regressors = fitted(se.HiPPORegressor(), arrays, 50, labels)
    methods = {
        "fit": calling(models, "fit", given=with_labels),
        "predict": calling(models, "predict"),
    }
    report(100, containers, methods)
    methods = {
        "predict_proba": calling(models, "predict_proba"),
        "regressor's fit": calling(regressors, "fit", given=with_labels),
        "regressor's predict": calling(regressors, "predict"),
        "filter bank's fit": calling(banks, "fit"),
        "filter bank's transform": calling(banks, "transform"),
    }
    report(100, arrays, methods)
    report(3, arrays, {"occlusion": plain(partial(occlusion, models["array"]))})


def zca(_):
    containers = {
        "array": lambda n: rng.normal(size=(n, 64)),
        "ragged": lambda n: [rng.normal(size=(64, k)) for k in rng.integers(1, 200, 1 + n // 100)],
        "DataFrame": lambda n: pd.DataFrame(rng.normal(size=(n, 64))),
    }

    def rows(X):
        return np.hstack(X).T if isinstance(X, list) else X

    models = fitted(se.ZCAWhitener(), containers, 1000)
    pca = PCA(whiten=True).fit(containers["array"](1000))
    methods = {
        "fit": calling(models, "fit", lambda X: clone(pca).fit(rows(X))),
        "partial_fit": calling(models, "partial_fit"),
        "transform": calling(models, "transform", lambda X: pca.transform(rows(X))),
        "inverse_transform": calling(
            models, "inverse_transform", lambda X: pca.inverse_transform(rows(X))
        ),
    }
    report(10_000, containers, methods)


def bochner(_):
    def seconds(n):
        return rng.integers(0, 10**8, (n, 1))

    containers = {
        "array": seconds,
        "DataFrame": lambda n: pd.DataFrame(seconds(n).astype("M8[s]")),
    }
    models = fitted(se.BochnerTimeEncoder(), containers, 1000)
    sampler = RBFSampler(n_components=64).fit(seconds(10))
    methods = {
        "fit": calling(models, "fit"),
        "fit, with y": calling(models, "fit", given=lambda _, X: [X, rng.normal(size=len(X))]),
        "transform": calling(models, "transform", lambda X: sampler.transform(X.astype(np.int64))),
    }
    report(10_000, containers, methods)


def conformer(_):
    containers = series(100)
    models = fitted(se.ConformerClassifier(max_epochs=1, device="cpu"), containers, 8, labels)
    regressors = fitted(
        se.ConformerRegressor(max_epochs=1, device="cpu"), only(containers, "array"), 8, labels
    )
    alone = se.ConformerClassifier(max_epochs=1, device="cpu", blend=0)
    networks = fitted(alone, containers, 8, labels)
    network = TorchaudioClassifier(models["array"])

    def peer(X):
        X = X if isinstance(X, list) else np.array(X).reshape(len(X), 1, -1)
        return network.predict(X, 64)

    methods = {
        "fit": calling(models, "fit", given=with_labels),
        "predict": calling(models, "predict", peer),
        "predict, blend=0": calling(networks, "predict", peer),
    }
    report(50, containers, methods)
    methods = {
        "predict_proba": calling(models, "predict_proba"),
        "embed": calling(models, "embed"),
        "regressor's predict": calling(regressors, "predict", peer),
    }
    report(50, only(containers, "array"), methods)


def point_labels(X):
    return [np.arange(case.shape[1]) // 300 % 2 for case in X]


def time_points(_):
    containers = only(series(2000), "ragged")
    segmenters = fitted(se.HiPPOSegmenter(causal=True), containers, 8, point_labels)
    regressors = fitted(se.HiPPOPointRegressor(), containers, 8, lambda X: [x[0] ** 2 for x in X])
    methods = {
        "segmenter's fit": calling(segmenters, "fit", given=lambda _, X: [X, point_labels(X)]),
        "segmenter's predict": calling(segmenters, "predict"),
        "regressor's fit": calling(
            regressors, "fit", given=lambda _, X: [X, [x[0] ** 2 for x in X]]
        ),
        "regressor's predict": calling(regressors, "predict"),
        "predict_quantiles": calling(regressors, "predict_quantiles", given=lambda _, X: [X, 0.9]),
    }
    report(10, containers, methods)
    streams(
        lambda: {"labels": segmenters["ragged"].stream(), "numbers": regressors["ragged"].stream()}
    )


def anomalies(_):
    containers = {"ragged": series(2000)["ragged"], "short cases": series(64)["array"]}
    models = fitted(se.HiPPOAnomalyDetector(), containers, 100)
    report(100, containers, {name: calling(models, name) for name in ("fit", "find", "predict")})
    streams(lambda: {"anomalies": models["ragged"].stream()})


def forecasts(_):
    def panel(n):
        days = np.tile(pd.date_range("2024-01-01", periods=200), n)
        return pd.DataFrame({"store": np.arange(200 * n) // 200, "day": days})

    def sales(X):
        return rng.poisson(20 + 10 * (np.arange(len(X)) % 200 % 7 == 0))

    def on_fitted(method, *arguments):
        def prepare(X, _):
            model = se.HiPPOForecaster(14, series="store", max_iter=20).fit(X, sales(X))
            given = (X, sales(X)) if method == "update" else (model.future(), *arguments)
            return partial(getattr(model, method), *given), None

        return prepare

    containers = {"pandas": panel, "polars": lambda n: pl.from_pandas(panel(n))}
    model = se.HiPPOForecaster(14, series="store")
    methods = {"fit": lambda X, _: (partial(model.fit, X, sales(X)), None)}
    report(100, only(containers, "pandas"), methods)
    methods = {name: on_fitted(name) for name in ("predict", "update")}
    report(100, containers, methods | {"predict_quantiles": on_fitted("predict_quantiles", 0.9)})


def segmenter(_):
    containers = only(series(2000), "ragged")
    models = fitted(se.ConformerSegmenter(max_epochs=1, device="cpu"), containers, 8, point_labels)
    methods = {
        "fit": calling(models, "fit", given=lambda _, X: [X, point_labels(X)]),
        "predict": calling(models, "predict"),
        "predict_proba": calling(models, "predict_proba"),
    }
    report(10, containers, methods)


def aligner(_):
    def paired(_, X):
        return [X, np.tanh(X[:, ::-1])]

    containers = {"array": lambda n: rng.normal(size=(n, 64))}
    models = fitted(se.ContrastiveAligner(), containers, 300, lambda X: paired(None, X)[1])
    methods = {
        "fit": calling(models, "fit", given=paired),
        "transform": calling(models, "transform"),
        "transform_y": calling(models, "transform_y"),
        "score": calling(models, "score", given=paired),
    }
    report(300, containers, methods)


def hawkes(_):
    def times(n):
        return rng.exponential(size=(n, 40)).cumsum(1)

    def log(n):
        marks = {name: rng.integers(0, 5, 40 * n) for name in ("type", "vertex")}
        return pd.DataFrame({"time": times(n).ravel(), "id": np.arange(40 * n) // 40, **marks})

    def read(table, end=None):
        return to_sequences(table, sequence="id", type="type", vertex="vertex", end=end)

    report(50, {"DataFrame": log}, {"to_sequences": plain(read)})
    containers = {"array": times, "sequences": lambda n: read(log(n))}
    featurizers = fitted(se.EventFeaturizer(), only(containers, "sequences"), 8)
    methods = {f"featurizer's {name}": calling(featurizers, name) for name in ("fit", "transform")}
    methods |= {"prefixes": plain(prefixes), "cut_at": plain(cut_at, time=20.0)}
    report(50, only(containers, "sequences"), methods)
    models = fitted(se.TransformerHawkesRegressor(max_epochs=1, device="cpu"), containers, 8)
    methods = {name: calling(models, name) for name in ("fit", "predict")}
    report(50, containers, methods)
    names = "predict_type predict_type_proba predict_vertex predict_vertex_proba predict_events"
    names += " embed score score_samples evaluate rescaled_times sample"
    methods = {name: calling(models, name) for name in names.split()}
    arguments = {
        "predict_quantiles": [0.05, 0.5, 0.95],
        "predict_intensity": [0.05, 0.5, 0.95],
        "predict_event_proba": 3.0,
    }
    for name, argument in arguments.items():
        methods[name] = calling(models, name, given=lambda _, X, second=argument: [X, second])
    report(50, only(containers, "sequences"), methods)
    # These simulate or perturb. The model learns from finished sequences, and is given open ones.
    models["sequences"].fit(read(log(8), end=np.inf))
    methods = {
        "predict_count": calling(models, "predict_count", given=lambda _, X: [X, 3.0]),
        "predict_occurrence_proba": calling(
            models, "predict_occurrence_proba", given=lambda _, X: [X, 3.0]
        ),
        "predict_remaining_time": calling(models, "predict_remaining_time"),
        "influence": calling(models, "influence"),
    }
    report(5, only(containers, "sequences"), methods)


TWO_CLASSES = "np.arange(20) % 2"
TARGETS = {
    "STFTFeaturizer()": None,
    "HiPPOFeaturizer()": None,
    "HiPPOClassifier()": TWO_CLASSES,
    "HiPPOSegmenter()": "X > 20",
    "HiPPOPointRegressor()": "X**2",
    "HiPPOAnomalyDetector()": None,
    "HiPPOForecaster(time='t')": "X.t % 7",
    "EventFeaturizer()": None,
    "ZCAWhitener()": None,
    "BochnerTimeEncoder(spectrum='geometric')": None,
    "ContrastiveAligner()": "X**2",
    "ConformerClassifier(max_epochs=1)": TWO_CLASSES,
    "ConformerSegmenter(max_epochs=1)": "X > 20",
    "TransformerHawkesRegressor(max_epochs=1)": None,
}
FIRST_CALL = """
import time, numpy as np, pandas as pd, sktime_ext
X = np.random.default_rng(0).random((20, 100)).cumsum(1)
start = time.process_time()
model = sktime_ext.{}
X = pd.DataFrame(dict(t=range(100))) if hasattr(model, "future") else X
imported = time.process_time()
model.fit(X, {})
(model.transform if hasattr(model, "transform") else model.predict)(X)
print(imported - start, time.process_time() - imported)
"""


def first_call(_):
    """CPU seconds in a new process: with an empty kernel cache, as after installing, and again."""

    def row(call, target):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(call, target)]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (subprocess.check_output(command, env=env).split() for _ in range(2))
        return call, float(warm[0]), float(cold[1]), float(warm[1])

    header = "estimator", "import, s", "fit and use after installing, s", "later, s"
    table(header, (row(*pair) for pair in TARGETS.items()))


if __name__ == "__main__":
    series_parts = stft, hippo, tables, preparing, quick, conformer, segmenter
    memory_parts = time_points, anomalies, forecasts
    run(__doc__, *series_parts, *memory_parts, zca, bochner, aligner, hawkes, first_call)
