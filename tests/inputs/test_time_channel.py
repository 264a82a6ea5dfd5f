import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sktime_ext import HiPPOFeaturizer

SECONDS = np.array([0, 60, 180, 3600, 3660, 9000])
VALUES = np.sin(np.arange(6.0))
STAMPS = pd.Series(pd.to_datetime("2021-03-28") + pd.to_timedelta(SECONDS, "s"))
EXPECTED = HiPPOFeaturizer(4, "legt", 7200, time_channel=0).fit_transform([[SECONDS, VALUES]])
TIMES = {
    "naive": lambda unit: STAMPS.dt.as_unit(unit),
    "over a clock change": lambda unit: (
        STAMPS.dt.as_unit(unit).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    ),
    "durations": lambda unit: (STAMPS - STAMPS[0]).dt.as_unit(unit),
    "text": lambda unit: STAMPS.astype(str),
}
CONTAINERS = {
    "pandas": lambda frame: [frame],
    "polars": lambda frame: [pl.from_pandas(frame)],
    "pyarrow": lambda frame: [pa.Table.from_pandas(frame)],
    "nested pandas": lambda frame: pd.DataFrame({name: [frame[name]] for name in frame}),
    "nested polars": lambda frame: pl.from_pandas(frame).select(pl.all().implode()),
}


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    times=st.sampled_from(list(TIMES)),
    unit=st.sampled_from(["s", "ms", "us", "ns"]),
    container=st.sampled_from(list(CONTAINERS)),
    time_channel=st.sampled_from([0, -2, "when"]),
    window=st.sampled_from([7200, "2h", pd.Timedelta("2h")]),
)
def test_any_form_of_the_same_times_gives_the_same_features(
    times, unit, container, time_channel, window
):
    frame, hold = pd.DataFrame({"when": TIMES[times](unit), "x": VALUES}), CONTAINERS[container]
    hippo = HiPPOFeaturizer(4, "legt", window, time_channel=time_channel).fit(hold(frame))
    assert_allclose(hippo.transform(hold(frame[["x", "when"]])), EXPECTED)
    assert hippo.get_feature_names_out()[0] == "x_legt0"
    stream = hippo.stream()
    for rows in (slice(0, 0), slice(0, 1), slice(1, 4), slice(4, 6)):
        state = stream.update(frame[["x", "when"]].iloc[rows])
    assert_allclose(state, EXPECTED[0])


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_column_keeps_its_own_type_beside_floats(container):
    hippo, hold = HiPPOFeaturizer(4, "legt", 7200, time_channel="t"), CONTAINERS[container]
    nanoseconds = pd.DataFrame({"t": 1_700_000_000 * 10**9 + SECONDS, "x": VALUES})
    assert_allclose(hippo.fit_transform(hold(nanoseconds)), EXPECTED)
    coarse = pd.DataFrame({"t": np.float32(1.7e9 + SECONDS), "x": VALUES})
    with pytest.raises(ValueError, match="float32"):
        hippo.fit(hold(coarse))


def test_times_of_an_unknown_unit_or_name_are_refused():
    dated, counted = (pd.DataFrame({"t": times, "x": VALUES}) for times in (STAMPS, SECONDS))
    hippo = HiPPOFeaturizer(time_channel="t").fit([dated])
    with pytest.raises(ValueError, match="numbers in its time channel, but fit had datetimes"):
        hippo.transform([counted])
    with pytest.raises(ValueError, match="numbers in its time channel, but fit had datetimes"):
        hippo.stream().update(counted)
    with pytest.raises(ValueError, match="datetimes in case 0 and numbers in case 1"):
        hippo.fit([dated, counted])
    with pytest.raises(ValueError, match="time_channel='t' is not among the channels"):
        hippo.fit([counted.to_numpy().T])
