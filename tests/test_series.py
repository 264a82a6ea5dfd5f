import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import mode

from sktime_ext import HiPPOFeaturizer, HiPPORegressor
from sktime_ext.series import sliding_windows, to_cases

NAN = np.nan
LIBRARIES = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "arrow-backed": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "pyarrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
}
TABLE = pd.DataFrame(
    {
        "run": ["run2", "run10", "run2", None, "run2", "run2", "run1"],
        "t": [30, 5, 0, NAN, 10, 10, 7],
        "temp": [4, 7, 1, NAN, 2, 3, NAN],
        "rpm": [NAN, 70, 10, NAN, 20, NAN, 90],
        "label": [None, "b", "a", None, "a", "a", "c"],
    },
    index=[5, 5, 3, 2, 9, 9, 0],
)
CASES = [[[1, 10], [2.5, 20], [NAN, NAN], [4, NAN]], [[7, 70]], [[NAN, 90]]]


@pytest.fixture(params=LIBRARIES)
def hold(request):
    return np.errstate(invalid="ignore")(LIBRARIES[request.param])  # pandas casts infinity to int


def listed(column):
    return np.asarray(column).tolist()


def one_case(times, every=None):
    table = pd.DataFrame({"id": 0, "t": times, "x": np.arange(len(times), dtype=float)})
    return to_cases(table, case="id", time="t", every=every)[0][0]["x"].to_numpy()


def test_a_row_per_time_point(hold):
    X, info = to_cases(hold(TABLE), case="run", time="t", keep="label")
    assert type(X[0]) is type(info) is type(hold(TABLE))
    for case, expected in zip(X, CASES, strict=True):
        assert_array_equal(np.column_stack([case["temp"], case["rpm"]]), expected)
    assert listed(info["run"]) == ["run2", "run10", "run1"]
    assert listed(info["label"]) == ["a", "b", "c"]


def test_a_row_per_reading(hold):
    table = TABLE.melt(["run", "t", "label"])
    X, info = to_cases(
        hold(table), case="run", time="t", keep=["label"], variable="variable", value="value"
    )
    for case, expected in zip(X, CASES, strict=True):
        assert_array_equal(np.asarray(case)[:, ::-1], expected)  # sorted: rpm, temp
    assert listed(info["label"]) == ["a", "b", "c"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 40), st.sampled_from("xy"), st.integers(0, 9)),
        min_size=1,
        max_size=40,
    ),
    every=st.integers(1, 9),
    unit=st.sampled_from(["s", "ms", "us", "ns"]),
    library=st.sampled_from(list(LIBRARIES)),
)
def test_any_rows_give_the_means_that_a_pivot_does(rows, every, unit, library):
    table = pd.DataFrame(rows, columns=["id", "t", "name", "value"])
    dated = table.assign(t=pd.to_datetime(table["t"] + 1_700_000_000, unit="s").dt.as_unit(unit))
    X, info = to_cases(
        LIBRARIES[library](dated),
        case="id",
        time="t",
        variable="name",
        value="value",
        channels=[*table["name"].unique(), "never read"],
        every=f"{every}s",
    )
    groups = table.groupby("id", sort=False)
    for case, key, (expected_key, group) in zip(X, listed(info["id"]), groups, strict=True):
        means = group.assign(t=(group["t"] - group["t"].min()) // every).pivot_table(
            "value", "t", "name"
        )
        means = means.reindex(range(means.index.max() + 1), columns=[*table["name"].unique(), "-"])
        assert key == expected_key
        assert_allclose(np.asarray(case), means)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_table_too_long_to_sort_for_its_step(hold, shuffled):
    rows = np.arange(70_000)
    table = pd.DataFrame({"id": (rows // 1000).astype(str), "t": rows % 1000 * 2, "x": rows * 1.0})
    table.loc[66_000:, "t"] //= 2  # only the last cases show that the step is 1
    table = table.sample(frac=1, random_state=0) if shuffled else table
    X, info = to_cases(hold(table), case="id", time="t")
    case = np.asarray(X[listed(info["id"]).index("3")])[:, 0]
    assert_array_equal(case[::2], np.arange(3000, 4000))
    assert np.isnan(case[1::2]).all()


@pytest.mark.parametrize(
    "times",
    [
        np.arange(500) * 0.1,
        np.arange(500, dtype=np.float32) / 10,
        1.7e9 + np.arange(5000) / 100,
        1_700_000_000 * 10**9 + np.arange(500),
        np.round(np.arange(500) / 30, 3),
        pd.to_timedelta(np.arange(50), "min"),
        pd.date_range("2021-03-27", periods=72, freq="h", tz="Europe/Berlin"),
        pd.date_range("2021-03-01", periods=300, freq="D", tz="Europe/Berlin"),
        pd.date_range("2019-01-01", periods=40, freq="MS"),
        pd.date_range("2019-01-01", periods=40, freq="QE"),
        pd.date_range("2019-01-01", periods=40, freq="D").strftime("%Y-%m-%d"),
    ],
)
def test_regular_times_find_their_own_step(times):
    values = one_case(pd.Series(times).drop(7).reset_index(drop=True))
    assert_array_equal(values, np.insert(np.arange(len(times) - 1.0), 7, NAN))


@pytest.mark.parametrize(
    ("times", "every", "expected"),
    [
        (np.arange(30) / 10, 0.1, np.arange(30)),
        ([7, 66, 67, 190], 60, [0.5, 2, NAN, 3]),
        (pd.date_range("2021-01-01", periods=4, freq="MS"), "1month", [0, 1, 2, 3]),
        (pd.date_range("2021-03-27", periods=4, tz="Europe/Berlin"), pd.Timedelta("1D"), range(4)),
    ],
)
def test_cells_start_at_the_first_time(times, every, expected):
    assert_array_equal(one_case(times, every), expected)


@pytest.mark.parametrize("times", [[0, 1, 2.5], [0, 3, 7, 12], [0, 1, 60, 130, 185]])
def test_times_on_no_grid_are_refused(times):
    with pytest.raises(ValueError, match=r"Column 't' is on no regular grid.*every="):
        one_case(times)


def test_a_table_that_is_already_regular(hold):
    table = pd.DataFrame({"id": [5, 5, 2, 2, 2], "t": [3, 5, 0, 2, 4], "x": [1, NAN, 3, 4, 5.5]})
    X, _ = to_cases(hold(table), case="id", time="t")
    assert_array_equal(np.vstack(X)[:, 0], table["x"])
    assert [len(case) for case in X] == [2, 3]
    with pytest.raises(ValueError, match="infinite in case 2, at row 4"):
        to_cases(hold(table.replace(5.5, np.inf)), case="id", time="t")


def test_without_times_rows_keep_their_order(hold):
    table = pd.DataFrame({"a": [1, 1, 1, 2], "b": list("xyxx"), "v": np.float32([1.5, 2, 3, 4])})
    X, info = to_cases(hold(table), case=["a", "b"])
    assert [listed(case["v"]) for case in X] == [[1.5, 3], [2], [4]]
    assert np.asarray(X[0]).dtype == np.float32
    assert listed(info["b"]) == list("xyx")
    X, _ = to_cases(hold(table), case="a", variable="b", value="v")
    assert_array_equal(np.asarray(X[0]), [[1.5, 2], [3, NAN]])


def test_levels_of_the_index_count_as_columns():
    table = TABLE.dropna(subset="run").set_index(["run", "t"])
    assert_array_equal(to_cases(table, case="run", time="t", keep="label")[0][0], CASES[0])


def test_a_new_case_gets_the_channels_of_the_fit():
    X, _ = to_cases(TABLE, case="run", time="t", keep="label")
    hippo = HiPPOFeaturizer(2).fit(X)
    new = TABLE[TABLE["run"] == "run1"].drop(columns="temp")
    alone, _ = to_cases(new, case="run", time="t", channels=hippo.channel_names_in_)
    assert_array_equal(hippo.transform(alone), hippo.transform(X)[2:])


def test_keys_and_variables_that_look_alike_get_a_warning(hold):
    table = pd.DataFrame({"id": ["anna", " Anna"], "name": ["HR", "hr "], "x": [1, 2]})
    with pytest.warns(UserWarning, match="Column 'id' .*'anna', ' Anna'"):
        assert len(to_cases(hold(table), case="id", channels="x")[0]) == 2
    with pytest.warns(UserWarning, match="Column 'name' .*'HR', 'hr '"):
        to_cases(hold(table), case="x", variable="name", value="x", channels="HR")


def changed(column, row, value):
    values = TABLE[column].tolist()
    values[row] = value
    return TABLE.assign(**{column: values})


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (changed("label", 4, "z"), {}, "'label' is in keep, but changes within case 'run2'"),
        (TABLE, {"keep": []}, "'label' of the table must hold numbers.* case 'run10'.*'b'"),
        (TABLE.assign(rpm=["1", "2", "3", None, "#DIV/0!", "6", "7"]), {}, "row 4.*#DIV/0!"),
        (changed("temp", 1, np.inf), {}, "'temp' is infinite in case 'run10'"),
        (changed("t", 1, NAN), {}, "'t' has no time at row 1, where case 'run10'"),
        (changed("run", 1, None), {}, "Row 1 has readings, but no 'run'"),
        (TABLE, {"every": 1e-9}, r"GiB of memory.*'t' spans 30 in case 'run2'"),
        (changed("t", 0, 1e13), {}, r"GiB of memory.*case 'run2'|no regular grid"),
        (TABLE, {"every": "1h"}, "plain numbers"),
        (TABLE, {"every": 0}, "positive"),
        (TABLE, {"every": 5, "time": None}, "pass time="),
        (TABLE, {"keep": "lable"}, "no column 'lable'. Did you mean 'label'"),
        (TABLE, {"channels": ["tmp"]}, "none of the channels.*'temp'"),
        (TABLE, {"variable": "label"}, "both variable and value"),
        (TABLE.iloc[:0], {}, "no rows"),
    ],
)
def test_errors_name_the_case_and_the_column(hold, table, options, message):
    with pytest.raises(ValueError, match=message):
        to_cases(hold(table), **{"case": "run", "time": "t", "keep": "label"} | options)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 30), max_size=3), st.integers(1, 12), st.integers(1, 15))
def test_windows_are_views_with_their_commonest_label(sizes, length, step):
    rng = np.random.default_rng(0)
    recordings = [rng.normal(size=(2, n)) for n in [*sizes, 12]]
    y = [rng.integers(3, size=recording.shape[1]) for recording in recordings]
    expected = [
        (group, start)
        for group, labels in enumerate(y)
        for start in range(0, len(labels) - length + 1, step)
    ]
    result = sliding_windows(recordings, y, length=length, step=step)
    for window, label, group, (index, start) in zip(*result, expected, strict=True):
        assert_array_equal(window, recordings[index][:, start : start + length])
        assert np.shares_memory(window, recordings[index])
        assert (label, group) == (mode(y[index][start : start + length]).mode, index)


def test_windows_of_tables_keep_their_names(hold):
    table = pd.DataFrame({"temp": np.arange(7.0), "rpm": 0.5})
    windows, labels, groups = sliding_windows([hold(table)] * 2, ["on", "off"], length=3)
    assert [listed(window["temp"]) for window in windows[:2]] == [[0, 1, 2], [3, 4, 5]]
    assert labels.tolist() == ["on", "on", "off", "off"]
    assert groups.tolist() == [0, 0, 1, 1]


def test_windows_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match=r"Case 1 has 9 time points.*shape \(8,\)"):
        sliding_windows(np.ones((2, 3, 9)), [np.ones(9), np.ones(8)], length=3)
    with pytest.raises(ValueError, match="exceeds every recording"):
        sliding_windows([np.ones((100, 3))], length=10)
    assert sliding_windows([np.ones(9)], length=3)[1] is None


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize(("rate", "jitter", "digits"), [(50, 1e-4, 9), (104, 0, 3), (52, 5e-4, 3)])
def test_a_sampling_clock_gives_one_reading_in_each_row(rate, jitter, digits, stated):
    times = np.round(
        np.arange(5000) / rate + np.random.default_rng(0).normal(0, jitter, 5000), digits
    )
    assert_array_equal(one_case(times, 1 / rate if stated else None), np.arange(5000))


def test_a_jittered_clock_fills_longer_cells_evenly():
    times = np.arange(5000) / 50 + np.random.default_rng(0).normal(0, 1e-4, 5000)
    assert_array_equal(one_case(times, 0.1), np.arange(2, 5000, 5))


@pytest.mark.parametrize("minutes", [-30, 30, 7 * 60 + 17])
def test_one_reading_off_the_grid_leaves_the_other_cases_alone(minutes):
    rows = np.arange(10_000)
    table = pd.DataFrame({"id": rows // 100, "t": rows % 100 * 60, "x": rows * 1.0})
    table.loc[10_000] = 3, minutes, 0.0
    table["t"] = pd.Timestamp("2024") + pd.to_timedelta(table["t"], "min")
    with pytest.warns(UserWarning, match="Column 't' has .* off its grid.*case 3"):
        X, _ = to_cases(table, case="id", time="t")
    assert_array_equal(np.vstack(X[:3] + X[4:])[:, 0], np.delete(rows, range(300, 400)))


@pytest.mark.parametrize(
    "every",
    ["B", "MS", "ME", "2MS", "W", "QS", "D", "24h", "90min", pd.offsets.Hour(), pd.offsets.BDay()],
)
def test_steps_mean_what_they_do_in_pandas(every):
    times = pd.date_range("2021-03-01", periods=3000, freq="h", tz="Europe/Berlin")
    expected = pd.Series(np.arange(3000.0), times).resample(every).mean()
    assert_array_equal(one_case(times, every), expected)


def test_stamps_coarser_than_the_sampling_get_a_warning():
    with pytest.warns(
        UserWarning, match="Column 't' has only 10 time steps for 500 rows.*time=None"
    ):
        one_case(np.arange(500) // 50)


def test_the_row_numbers_of_a_csv_file_get_a_warning():
    table = pd.DataFrame({"Unnamed: 0": range(40), "id": np.arange(40) // 20, "x": 1.5})
    with pytest.warns(UserWarning, match="'Unnamed: 0'.*index_col=0"):
        X, _ = to_cases(table, case="id")
    for given_X in (X, table.drop(columns="id")):
        with pytest.warns(UserWarning, match="'Unnamed: 0'.*index_col=0"):
            HiPPOFeaturizer().fit(given_X)


def test_a_pivot_of_two_variables_is_refused_with_advice_that_works():
    long = pd.DataFrame(
        {"id": np.arange(30) // 10, "t": np.arange(30) % 10, "a": range(30), "b": 2.0}
    )
    X = long.pivot(index="id", columns="t")
    with pytest.raises(ValueError, match="several levels") as refusal:
        HiPPOFeaturizer().fit(X)
    advised = eval(str(refusal.value).split("pass ")[1].rstrip("."))
    assert_array_equal(advised, to_cases(long, case="id", time="t")[0])
    assert HiPPOFeaturizer().fit(X[["a"]]).n_channels_in_ == 1


def test_one_frame_of_time_points_is_not_many_recordings():
    frame = pd.DataFrame(np.ones((5000, 32)), pd.date_range("2024", periods=5000, freq="s"))
    with pytest.raises(ValueError, match=r"one table.*\[recording\]"):
        sliding_windows(frame, length=16)


@pytest.mark.parametrize(
    ("label", "expected"),
    [("auto", [4, 1]), ("last", [4, 1]), ("mean", [6, 2]), ("max", [7, 3]), ("center", [7, 2])],
)
def test_a_window_of_numbers_takes_the_chosen_one(label, expected):
    y = np.array([7.0, 7, 4, 3, 2, 1])
    assert sliding_windows([y], [y], length=3, label=label)[1].tolist() == expected


def test_whole_numbers_that_look_like_a_count_get_a_warning():
    left = np.arange(100)[::-1]
    with pytest.warns(UserWarning, match='like a count.*label="last"'):
        sliding_windows([np.ones(100)], [left], length=10)


def test_windows_without_a_reading_or_a_label_are_left_out():
    x, y = np.arange(100.0), np.arange(100) / 7
    x[25:52], y[79] = NAN, NAN
    with pytest.warns(UserWarning, match=r"3 window\(s\) have no reading or no label"):
        windows, labels, groups = sliding_windows([x], [y], length=10)
    assert_array_equal(labels, y[[9, 19, 29, 59, 69, 89, 99]])
    assert len(HiPPORegressor(100).fit(windows, labels, groups=groups).predict(windows)) == 7


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("targets", "expected"),
    [([3, 1, None, 4, 5], [3, None, 4]), (["c", "a", None, "d", "e"], ["c", None, "d"])],
)
def test_a_cell_takes_its_latest_target(hold, targets, expected):
    table = {"id": list("aaaab"), "t": [5, 0, 7, 20, 0], "x": [1.0] * 5, "y": targets}
    X, info = to_cases(hold(table), case="id", time="t", every=10, target="y")
    assert list(X[0].columns) == ["x"]
    first, second = (list(row) for row in info["y"])
    assert [None if pd.isna(value) else value for value in first] == expected
    assert second == targets[-1:]


def test_a_target_without_a_time_is_named():
    table = pd.DataFrame({"id": 1, "t": [0, 1, None], "x": [1, 2, None], "y": 1})
    with pytest.raises(ValueError, match="Row 2 has a target in 'y'"):
        to_cases(table, case="id", time="t", target="y")
