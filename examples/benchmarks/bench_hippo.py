"""HiPPOFeaturizer against compiled recurrences, a matrix product and scipy.signal.dlsim.

The baseline is the bilinear legs step of Gu et al. 2020 in O(order), compiled and on one thread.
`accuracy` reads archive/CharacterTrajectoriesResplit under --data; the original is the UEA
archive's CharacterTrajectories, at https://timeseriesclassification.com.
"""

import numba
import numpy as np
from data import archive
from harness import best_times, peak_megabytes, run, table, timed
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sktime_ext import HiPPOFeaturizer
from sktime_ext.transformers.hippo import hippo_matrices

rng = np.random.default_rng(0)


@numba.njit(fastmath=True)
def baseline(values, times, out):
    """Step legs; `out` has a row for every state, or one row for the last."""
    order = out.shape[1]
    r, state = np.sqrt(2 * np.arange(order) + 1), np.zeros(order)
    state[0], last = values[0], times[0]
    for k in range(1, len(values)):
        if np.isnan(values[k]):
            continue
        half, last = (times[k] - last) / (times[k] + last), times[k]
        drive = 2 * values[k]  # less the running sum of r * (old + new) over the lower orders
        for n in range(order):
            both = (2 * state[n] + half * r[n] * drive) / (1 + half * (n + 1))
            drive -= r[n] * both
            state[n] = both - state[n]
        if len(out) > 1:
            out[k] = state
    out[-1] = state
    return out


@numba.njit(fastmath=True)
def dense_loops(A, B, values):
    out = np.zeros((len(values) + 1, len(B)))
    for k, value in enumerate(values):
        old, new = out[k], out[k + 1]
        for i in range(len(B)):
            total = B[i] * value
            for j in range(len(B)):
                total += A[i, j] * old[j]
            new[i] = total
    return out[1:]


@numba.njit(fastmath=True)
def dense_blas(A, B, values):
    out = np.zeros((len(values) + 1, len(B)))
    for k, value in enumerate(values):
        new = out[k + 1]
        np.dot(A, out[k], new)
        for i in range(len(B)):
            new[i] += B[i] * value
    return out[1:]


def ours(X, **parameters):
    """Return the seconds of `transform` on one thread and on all."""
    one, every = (HiPPOFeaturizer(n_threads=n, **parameters).fit(X) for n in (1, None))
    with threadpool_limits(1):
        alone = best_times({"": lambda: one.transform(X)}, 7)[""]
    return alone, best_times({"": lambda: every.transform(X)}, 7)[""]


def seconds(function):
    return best_times({"": function}, 2)[""]


def against_baseline(title, X, order, timed_=False, output="features"):
    """Return a table row: our times, the baseline's, and the ratio on one thread."""
    steps = np.arange(1.0, max(case.shape[1] for case in X) + 1)
    rows = [(row, case[0] if timed_ else steps) for case in X for row in case[int(timed_) :]]

    def step_all(rows):
        keep = output == "sequence"
        return [baseline(x, t, np.zeros((len(x) if keep else 1, order))) for x, t in rows]

    theirs = seconds(lambda: step_all(rows))
    one, every = ours(X, order=order, time_channel=0 if timed_ else None, output=output)
    speed = sum(np.isfinite(x).sum() for x, _ in rows) / theirs / 1e6
    return title, order, one * 1e3, every * 1e3, theirs * 1e3, speed, theirs / one


HEADER = (
    "order",
    "ms, 1 thread",
    "ms, all threads",
    "baseline ms",
    "its M steps/s",
    "ratio, 1 thread",
)


def long(data):
    x = rng.normal(size=(1, 1, 10**6))
    check = HiPPOFeaturizer(16, discretization="bilinear").fit_transform(x[:, :, :999])
    np.testing.assert_allclose(baseline(x[0, 0, :999], np.arange(1.0, 1000), 0 * check), check)
    table(("one series", *HEADER), [against_baseline("1e6 samples", x, n) for n in (256, 32)])


def product(data):
    rows = []
    for dtype in (np.float64, np.float32):
        X, W = rng.normal(size=(10_000, 1000)).astype(dtype), np.ones((1000, 64), dtype)
        hippo = HiPPOFeaturizer(64).fit(X)
        calls = {
            "product": lambda X=X, W=W: X @ W,
            "transform": lambda X=X, hippo=hippo: hippo.transform(X),
            "fit_transform": lambda X=X, hippo=hippo: hippo.fit_transform(X),
        }
        times = best_times(calls, 10)
        rows.append((dtype.__name__, *(1e3 * t for t in times.values())))
    table(("10,000 x 1,000, order 64", "X @ W ms", "transform ms", "fit_transform ms"), rows)


def uneven(data):
    rows = []
    for n_cases, n_channels, low, high, order in [(1000, 1, 500, 1500, 64), (2000, 3, 60, 180, 32)]:
        ragged = [rng.normal(size=(n_channels, n)) for n in rng.integers(low, high, n_cases)]
        stamped = [np.vstack([rng.uniform(0.1, 2, x.shape[1]).cumsum(), x]) for x in ragged]
        holed = rng.normal(size=(n_cases, n_channels, (low + high) // 2))
        holed[:, :, 1:-1][rng.random(holed[:, :, 1:-1].shape) < 0.2] = np.nan
        shape = f"{n_cases} x {n_channels} x about {(low + high) // 2}"
        rows.append(against_baseline(f"ragged, {shape}", ragged, order))
        rows.append(against_baseline(f"irregular, {shape}", stamped, order, timed_=True))
        rows.append(against_baseline(f"20% NaN, {shape}", holed, order))
    table(("batch", *HEADER), rows)


def sequence(data):
    x, rows = rng.normal(size=100_000), []
    for order, window in [(32, 100), (64, 1000), (256, 1000)]:
        A, B = hippo_matrices("legt", order)
        continuous = A / window, B[:, None] / window, np.eye(order), np.zeros((order, 1))
        system = signal.cont2discrete(continuous, 1)
        A, B = np.ascontiguousarray(system[0]), system[1][:, 0].copy()
        scipy_time = 10 * timed(lambda system=system: signal.dlsim(system, x[:10_000]))[1]
        with threadpool_limits(1):
            dense = min(
                seconds(lambda f=f, A=A, B=B: f(A, B, x)) for f in (dense_loops, dense_blas)
            )
        for rule in ("exact", "zoh"):
            parameters = {"order": order, "window": window, "discretization": rule}
            one, every = ours(x[None], measure="legt", output="sequence", **parameters)
            rows.append(
                (rule, order, window, one * 1e3, every * 1e3, scipy_time / one, dense / one)
            )
    header = "order", "window", "ms, 1 thread", "ms, all threads", "dlsim / ours", "dense / ours"
    table(("legt, 1e5 samples", *header), rows)
    X = x[None, None, :50_000]
    rows = [against_baseline("5e4 samples", X, n, output="sequence") for n in (32, 64, 256)]
    short = rng.normal(size=(300, 1, 200))
    rows.append(against_baseline("300 x 200 samples", short, 32, output="sequence"))
    table(("legs sequence", *HEADER), rows)


def memory(data):
    x = rng.standard_normal((1, 1, 10**8), np.float32)
    windows = sliding_window_view(x[0, 0, :200_000], 1000)
    rows = []
    for title, X, measure in [
        ("1e8 samples", x, "legs"),
        ("1e8 samples", x, "legt"),
        ("199,001 sliding windows of 1,000", windows, "legs"),
    ]:
        hippo = HiPPOFeaturizer(64, measure)
        Z = hippo.fit_transform(X)
        extra = peak_megabytes(lambda X=X, hippo=hippo: hippo.fit_transform(X)) - Z.nbytes / 1e6
        rows.append((title, measure, timed(lambda X=X, hippo=hippo: hippo.transform(X))[1], extra))
    table(("float32, order 64", "measure", "seconds", "MB beyond input and output"), rows)


def accuracy(data):
    """Order and C are chosen by cross-validation on each training set as it is given."""
    name = "CharacterTrajectoriesResplit"
    (train, y_train), (test, y_test) = archive(data, name, "TRAIN"), archive(data, name, "TEST")
    draws = np.random.default_rng(0)

    def halve(cases):
        return [case[:, 1::2] for case in cases]

    def drop(cases):
        return [np.where(draws.random(case.shape[1]) < 0.5, np.nan, case) for case in cases]

    def fit(cases):
        grid = {"hippofeaturizer__order": [8, 12, 16, 24, 32], "svc__C": [1, 10, 100]}
        return GridSearchCV(make_pipeline(HiPPOFeaturizer(), SVC()), grid).fit(cases, y_train)

    def row(title, search, tests):
        scores = [100 * search.score(cases, y_test) for cases in tests]
        return title, *search.best_params_.values(), np.mean(scores), min(scores)

    full = fit(train)
    rows = [
        row("as recorded", full, [test]),
        row("tested at half the rate", full, [halve(test)]),
        row("tested at double the rate", fit(halve(train)), [test]),
        row("half missing in test", full, [drop(test) for _ in range(10)]),
        row("half missing in training", holed := fit(drop(train)), [test]),
        row("half missing in both", holed, [drop(test) for _ in range(10)]),
    ]
    table((name, "order", "C", "accuracy, %", "worst draw"), rows)


if __name__ == "__main__":
    run(__doc__, long, product, uneven, sequence, memory, accuracy)
