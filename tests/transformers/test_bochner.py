import datetime as dt
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from sktime_ext import BochnerTimeEncoder

DAY = 86_400
HOURS = pd.Series(pd.date_range("2021-03-01", periods=24 * 60, freq="h"), name="when")
LAGS = np.linspace(0, 4, 200)[:, None]
PLANTED = 7.3137, 61.77


def kernel_of(encoder):
    Z = encoder.fit_transform(LAGS)
    return Z @ Z[0]


def planted(t):
    return np.sin(2 * np.pi * t / PLANTED[0] + 1) + 0.6 * np.cos(2 * np.pi * t / PLANTED[1])


def r2(truth, prediction):
    return 1 - np.mean((truth - prediction) ** 2) / np.var(truth)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(-(2**52), 2**52), min_size=1, max_size=9), st.floats(10, 1e9))
def test_features_equal_exact_arithmetic(times, period):
    encoder = BochnerTimeEncoder(periods=[period], n_harmonics=19).fit([[0]])
    turns = [[float(t / Fraction(p) % 1) for p in encoder.periods_[0]] for t in times]
    phases = 2 * np.pi * np.array(turns)
    expected = np.c_[np.cos(phases), np.sin(phases)] / 19**0.5
    assert_allclose(encoder.transform(np.array(times)[:, None]), expected, atol=1e-14)


@pytest.mark.parametrize("spectrum", ["gaussian", "cauchy", "geometric", stats.t(3)])
def test_inner_products_depend_on_the_lag_alone(spectrum):
    encoder = BochnerTimeEncoder(spectrum=spectrum).fit(LAGS)
    Z, later = encoder.transform(LAGS), encoder.transform(LAGS + 1234.5)
    assert_allclose(Z @ Z.T, later @ later.T, atol=1e-9)


@pytest.mark.parametrize(
    ("spectrum", "length_scale", "expected"),
    [
        ("gaussian", 2, np.exp(-(LAGS**2) / 8)),
        ("cauchy", 2, np.exp(-LAGS / 2)),
        (stats.laplace(), "auto", 1 / (1 + LAGS**2)),
        (stats.norm(1, 1), "auto", np.cos(LAGS) * np.exp(-(LAGS**2) / 2)),
    ],
)
def test_kernels_equal_their_closed_forms(spectrum, length_scale, expected):
    kernel = kernel_of(BochnerTimeEncoder(4096, spectrum, length_scale))
    assert_allclose(kernel, expected[:, 0], atol=0.01)


def test_gaussian_kernel_is_far_closer_than_random_features():
    def error(encoder):
        return np.sqrt(np.mean((kernel_of(encoder) - np.exp(-(LAGS[:, 0] ** 2) / 2)) ** 2))

    random = [error(RBFSampler(gamma=0.5, n_components=64, random_state=k)) for k in range(20)]
    assert 20 * error(BochnerTimeEncoder(32, "gaussian", 1)) < np.mean(random)


def test_mercer_harmonics_have_no_repeats():
    encoder = BochnerTimeEncoder(periods=["1D", dt.timedelta(days=2)], n_harmonics=3).fit(HOURS)
    assert list(encoder.period_names_[0]) == ["1D", "2D", "12h", "8h", "16h"]
    shared = BochnerTimeEncoder(7, periods=[6, 12]).fit(LAGS).periods_
    assert_allclose(shared, [[6, 12, 3, 2, 4, 1.5, 1.2]])


def test_auto_without_a_target():
    assert {DAY, DAY / 2, 7 * DAY} <= set(BochnerTimeEncoder().fit(HOURS).periods_[0])
    dates = np.arange("2015", "2020", dtype="M8[D]")
    assert list(BochnerTimeEncoder(4).fit(dates).period_names_[0]) == [
        "7D",
        "1Y",
        "3.5D",
        "2.3333D",
    ]
    assert_allclose(BochnerTimeEncoder(3).fit(np.arange(101)[:, None]).periods_, [[200, 20, 2]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_datetimes", [False, True])
def test_planted_periods_are_found_and_hold_beyond_the_span(seed, as_datetimes):
    rng = np.random.default_rng(seed)
    t, later = rng.uniform(0, 2000, 3000), rng.uniform(2000, 3000, 1000)

    def wrap(hours):
        return (hours * 3.6e12).astype("M8[ns]") if as_datetimes else hours[:, None]

    model = make_pipeline(BochnerTimeEncoder(), Ridge())
    model.fit(wrap(t), planted(t) + 0.5 * rng.normal(size=len(t)))
    assert_allclose(model[0].periods_[0, :2] / 3600**as_datetimes, PLANTED, rtol=1e-3)
    assert r2(planted(later), model.predict(wrap(later))) > 0.95


@pytest.mark.parametrize(
    "t",
    [
        np.arange(2000.0),
        np.arange(2000) + np.random.default_rng(0).normal(0, 0.01, 2000),
        np.flatnonzero(np.arange(6000) % 24 < 8) / 1,
        np.arange(200.0).repeat(10),
    ],
    ids=["grid", "jitter", "office hours", "ties"],
)
def test_aliases_and_trends_are_not_taken_for_periods(t):
    y = planted(t) + 10 * t / t.max() + 0.2 * np.random.default_rng(1).normal(size=len(t))
    assert_allclose(
        BochnerTimeEncoder(2, trend=True).fit(t[:, None], y).periods_, [PLANTED], rtol=5e-3
    )


@pytest.mark.parametrize("trend", ["auto", True, False])
def test_a_rising_target_goes_on_rising(trend):
    t = np.arange(4400.0)
    y = planted(t) + t / 1000 + np.random.default_rng(0).normal(0, 0.3, len(t))
    model = make_pipeline(BochnerTimeEncoder(trend=trend), Ridge(0.01)).fit(
        t[:4000, None], y[:4000]
    )
    assert model.score(t[4000:, None], y[4000:]) > 0.8


@pytest.mark.parametrize(("trend", "penalty"), [("auto", 1), (True, 1e-3)])
def test_a_growing_daily_cycle_goes_on_growing(trend, penalty):
    hour = np.arange(len(HOURS))
    y = (1 + hour / 500) * (2 + np.sin(2 * np.pi * hour / 24))
    model = make_pipeline(BochnerTimeEncoder(trend=trend), Ridge(penalty))
    model.fit(HOURS[:1200], y[:1200])
    assert model.score(HOURS[1200:], y[1200:]) > 0.99


def test_drift_is_not_taken_for_periods():
    t = np.arange(5000.0)
    y = planted(t) + np.random.default_rng(0).normal(0, 0.1, len(t)).cumsum()
    assert BochnerTimeEncoder(trend=True).fit(t[:, None], y).periods_.max() < 1.01 * PLANTED[1]


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [7, 0, 3], [False, False, True]])
def test_classes(labels):
    t = np.random.default_rng(0).uniform(0, 1000, (3000, 1))
    y = np.array(labels)[(t[:, 0] % 13.7 / 13.7 * 3).astype(int)]
    model = make_pipeline(BochnerTimeEncoder(), LogisticRegression()).fit(
        t[t[:, 0] < 700], y[t[:, 0] < 700]
    )
    assert model[0].periods_[0, 0] == pytest.approx(13.7, rel=1e-3)
    assert model.score(t[t[:, 0] >= 700], y[t[:, 0] >= 700]) > 0.93


def test_several_targets_with_gaps():
    t = np.random.default_rng(0).uniform(0, 500, 1000)
    y = np.c_[1e9 * np.sin(t), 1e-9 * np.sin(3.3 * t)]
    t[::7], y[::5] = np.nan, np.nan
    periods = BochnerTimeEncoder(2).fit(t[:, None], y).periods_
    assert_allclose(np.sort(periods[0]), [2 * np.pi / 3.3, 2 * np.pi], rtol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 10**9), st.integers(0, 30)), min_size=1, max_size=30),
    st.sampled_from(["i8", "M8[s]", "M8[ns]", "m8[ms]"]),
)
def test_any_small_sample_gives_unit_rows_with_distinct_names(pairs, dtype):
    t, y = np.array(pairs).T
    encoder = BochnerTimeEncoder()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ outlier")
        Z = encoder.fit_transform(t.astype(dtype)[:, None], y)
    assert_allclose(np.linalg.norm(Z[:, : 2 * encoder.periods_.size], axis=1), 1)
    assert np.isfinite(Z).all()
    assert len(set(encoder.get_feature_names_out())) == Z.shape[1]


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: s.dt.tz_convert("Asia/Tokyo").dt.as_unit("s"),
        lambda s: s.dt.as_unit("ns").to_frame(),
        pl.from_pandas,
        lambda s: pl.from_pandas(s).to_frame(),
        lambda s: s.astype(str),
        lambda s: pd.Series([stamp.to_pydatetime() for stamp in s], dtype=object, name="when"),
    ],
)
def test_one_instant_in_any_form(convert):
    aware = HOURS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    encoder = BochnerTimeEncoder(trend=True).fit(aware)
    assert_array_equal(encoder.transform(convert(aware)), encoder.transform(aware))


@pytest.mark.parametrize(
    "convert",
    [list, pd.DatetimeIndex, lambda a: a.astype(str), lambda a: [[t] for t in a.tolist()]],
)
def test_unnamed_columns(convert):
    stamps = HOURS.to_numpy("M8[s]")
    expected = BochnerTimeEncoder().fit_transform(stamps[:, None])
    assert_array_equal(BochnerTimeEncoder().fit_transform(convert(stamps)), expected)


@pytest.mark.parametrize("start", [1_700_000_000, 1_700_000_000_000_000_000])
def test_consecutive_epoch_times_stay_apart(start):
    steps = np.arange(100)[:, None]
    Z = BochnerTimeEncoder().fit_transform(start + steps)
    assert len(np.unique(Z.round(6), axis=0)) == 100
    assert_array_equal(Z, BochnerTimeEncoder().fit_transform(steps))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_consecutive_datetimes_stay_apart(unit):
    Z = BochnerTimeEncoder().fit_transform(np.datetime64("2024-01-01", unit) + np.arange(100))
    assert len(np.unique(Z.round(6), axis=0)) == 100


def test_calendar_periods_follow_the_wall_clock():
    nine = pd.to_datetime(["2021-03-27 09:00", "2021-03-28 09:00"]).tz_localize("Europe/Berlin")
    encoder = BochnerTimeEncoder(periods=["1D", "23h"], n_harmonics=1).fit(nine)
    assert_allclose(*encoder.transform(nine.tz_convert("UTC")), atol=1e-12)


def test_a_learned_day_follows_the_wall_clock():
    local = pd.date_range("2021-01-01", periods=24 * 365, freq="h", tz="Europe/Berlin")
    y = 1.0 * ((local.hour >= 8) & (local.hour < 17))
    model = make_pipeline(BochnerTimeEncoder(), Ridge()).fit(local[:4000], y[:4000])
    assert model[0].periods_[0, 0] == DAY
    assert model.score(local[4000:], y[4000:]) > 0.98


def test_missing_times_give_nan_in_their_own_columns():
    frame = pd.DataFrame({"a": HOURS.mask(HOURS.index == 3), "b": HOURS - HOURS[0]})
    Z = BochnerTimeEncoder(trend=True).fit_transform(frame)
    assert_array_equal(np.argwhere(np.isnan(Z)), [(3, k) for k in range(65)])
    assert_allclose(Z[:, -1], np.linspace(0, 1, len(Z)))


def test_threads_and_float32_do_not_change_the_result():
    t = np.random.default_rng(0).uniform(0, 1e6, (40_000, 1)).astype("f4")
    single = BochnerTimeEncoder(n_threads=3).fit_transform(t)
    assert_array_equal(
        single, BochnerTimeEncoder(n_threads=1).fit_transform(t / np.float64(1)).astype("f4")
    )


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("selector", ["when", ["when"]])
def test_column_transformer(library, selector):
    frame = library.DataFrame({"when": HOURS.to_numpy(), "x": np.arange(len(HOURS))})
    steps = [("t", BochnerTimeEncoder(1, trend=True), selector)]
    columns = ColumnTransformer(steps, remainder="passthrough", verbose_feature_names_out=False)
    out = columns.set_output(transform=library.__name__).fit_transform(frame)
    assert list(out.columns) == ["when_cos_1D", "when_sin_1D", "when_trend", "x"]


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, np.arange(5.0), "Reshape your data"),
        ({}, [1, 2, 3], "Reshape your data"),
        ({}, ["03/04/2021"], "day and month"),
        ({}, [None, None], "no time that is not missing"),
        ({"periods": ["1D"]}, LAGS, "unit is unknown"),
        ({"spectrum": "mercer"}, LAGS, "needs periods"),
        ({"spectrum": "learned"}, LAGS, "requires y"),
        ({"spectrum": "normal"}, LAGS, "spectrum must be"),
        ({"trend": "yes"}, LAGS, "trend must be"),
        ({"holidays": ["2021-01-01"]}, LAGS, "needs a column of datetimes"),
        ({"holidays": [1, 2]}, HOURS, "holidays must be dates"),
        ({"holidays": ["2021-01-01", None]}, HOURS, "missing date"),
        ({"holidays": HOURS.to_frame()}, HOURS, "holidays is a table"),
        ({}, np.arange(1.7e9, 1.7e9 + 1000).astype("f4")[:, None], "too coarse"),
        ({"n_frequencies": 10**9}, LAGS, "n_frequencies"),
        ({"n_frequencies": 1, "periods": [1, 2]}, LAGS, "too few"),
    ],
)
def test_refused_at_fit(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        BochnerTimeEncoder(**parameters).fit(X)


def test_refused_at_transform():
    encoder = BochnerTimeEncoder().fit(HOURS.dt.tz_localize("UTC"))
    with pytest.raises(ValueError, match=r"'when'.*naive.*aware"):
        encoder.transform(HOURS)
    with pytest.raises(ValueError, match="holds numbers"):
        encoder.transform(HOURS.astype("int64"))
    with pytest.raises(ValueError, match="limit is 128 GiB"):
        BochnerTimeEncoder(2**16).fit_transform(np.zeros((10**6, 1)))


def test_float32_is_refused_where_it_cannot_hold_the_fitted_gaps():
    seconds = np.arange(1.7e9, 1.7e9 + 1000)[:, None]
    with pytest.raises(ValueError, match="too coarse"):
        BochnerTimeEncoder().fit(seconds).transform(seconds[:1].astype("f4"))


def test_summer_text_after_winter_text_keeps_its_hour():
    encoder = BochnerTimeEncoder(periods=["1D"]).fit([f"{t}+01:00" for t in HOURS[:200]])
    Z = encoder.transform(["2021-03-02 09:00+01:00", "2021-07-02 09:00+02:00"])
    assert_allclose(*Z, atol=1e-9)


CHANGES = {
    "n_frequencies": 3,
    "spectrum": "gaussian",
    "length_scale": "1h",
    "periods": ["2D"],
    "n_harmonics": 2,
    "trend": True,
    "n_threads": 1,
    "holidays": ["2021-03-09"],
    "ignore_outliers": False,
}
RISING = np.arange(len(HOURS)) / 100 + np.sin(np.arange(len(HOURS)))


@pytest.mark.parametrize("trend", ["auto", False])
def test_no_parameter_acts_after_fit(trend):
    encoder = BochnerTimeEncoder(trend=trend, holidays=["2021-03-05"]).fit(HOURS, RISING)
    expected, names = encoder.transform(HOURS), encoder.get_feature_names_out()
    assert CHANGES.keys() == encoder.get_params().keys()
    for name, value in CHANGES.items():
        assert_array_equal(encoder.set_params(**{name: value}).transform(HOURS), expected)
        assert_array_equal(encoder.get_feature_names_out(), names)


@pytest.mark.parametrize(
    "parameters",
    [
        {"periods": [pd.Timedelta("1D"), "7D"]},
        {"periods": pd.Timedelta("1D")},
        {"periods": pd.to_timedelta(["1D", "7D"])},
        {"periods": pd.Series([86_400.0])},
        {"periods": pl.Series([dt.timedelta(days=1)])},
        {"spectrum": "gaussian", "length_scale": pd.Timedelta("6h")},
        {"spectrum": stats.t(3), "length_scale": dt.timedelta(hours=6)},
        {"holidays": {dt.date(2021, 3, 8): "a; b", pd.Timestamp("2021-04-02"): "c"}},
        {"holidays": pd.to_datetime(["2021-03-08"])},
    ],
)
def test_whatever_saves_also_loads_and_fits_again(parameters):
    encoder = BochnerTimeEncoder(**parameters).fit(HOURS, RISING)
    archive = skops.io.dumps(encoder)
    loaded = skops.io.loads(archive, trusted=skops.io.get_untrusted_types(data=archive))
    for copy in (loaded, pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(copy.transform(HOURS), encoder.transform(HOURS))
        assert_array_equal(copy.fit_transform(HOURS, RISING), encoder.transform(HOURS))


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table]),
    st.sampled_from(["M8[ms]", "M8[us]", "M8[ns]", "U19"]),
    st.permutations(["hourly", "weekly"]),
    st.integers(0, 2**16),
)
def test_container_unit_and_order_do_not_matter(table, unit, order, seed):
    steps, rng = np.arange(300), np.random.default_rng(seed)
    start = np.datetime64("2020-01-01T00:00:00")
    columns = {"hourly": start + 3600 * steps, "weekly": start + 7 * DAY * steps}
    y = steps / 50 + np.sin(2 * np.pi * steps / 24) + rng.normal(0, 0.1, 300)
    reference = BochnerTimeEncoder().set_output(transform="pandas")
    expected = reference.fit_transform(pd.DataFrame(columns), y)
    rows = rng.permutation(300)
    X = table({name: columns[name][rows].astype(unit) for name in order})
    encoder = BochnerTimeEncoder().fit(X, y[rows])
    names = encoder.get_feature_names_out()
    assert_allclose(encoder.transform(X), expected[names].iloc[rows], atol=1e-6)
