import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, special

from sktime_ext import HiPPOFeaturizer
from sktime_ext.transformers.hippo import hippo_matrices

MEASURES = ["legs", "legt", "lagt", "chebt", "fout"]
RULES = ["zoh", "bilinear", "euler", "backward_euler"]
SHARES = {"euler": 0.0, "bilinear": 0.5, "backward_euler": 1.0}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def stamps(n, seed=1):
    return np.cumsum(np.random.default_rng(seed).uniform(0.1, 1.9, n))


def holes(x, share=0.3, seed=2):
    missing = np.random.default_rng(seed).random(x.shape) < share
    missing[..., -1] = False
    return np.where(missing, np.nan, x)


def held(values, times=None):
    """Return the edges, from 0, and the values of the signal that the samples stand for."""
    times = np.arange(1.0, len(values) + 1) if times is None else times - 2 * times[0] + times[1]
    present = ~np.isnan(values)
    return np.append(0, times[present]), values[present]


def integrate(measure, order, window, edges, values, n_nodes=None):
    """Project by Gauss quadrature on each interval, with scipy's polynomials."""
    span = edges[-1] if measure == "legs" else window
    ages = np.minimum((edges[-1] - edges) / span, 200 if measure == "lagt" else 1)
    cuts = np.arccos(1 - 2 * ages) / np.pi if measure == "chebt" else ages
    nodes, weights = special.roots_legendre(n_nodes or order + 30)
    widths = (cuts[:-1] - cuts[1:])[:, None]
    u = (cuts[1:, None] + widths * (nodes + 1) / 2).ravel()
    mass = (values[:, None] * widths * weights / 2).ravel()
    u, mass = u[mass != 0], mass[mass != 0]
    n = np.arange(order)[:, None]
    norm = np.where(n == 0, 1, np.sqrt(2))
    if measure == "lagt":
        return special.eval_laguerre(n, u) @ (mass * np.exp(-u))
    if measure == "chebt":
        return norm * np.cos(n * np.pi * u) @ mass
    if measure == "fout":
        phase = 2 * np.pi * ((n + 1) // 2) * (1 - u)
        return norm * np.where((n % 2 == 0) & (n > 0), np.sin(phase), np.cos(phase)) @ mass
    return np.sqrt(2 * n + 1) * special.legendre_p_all(order - 1, 1 - 2 * u)[0] @ mass


def dense_steps(measure, order, window, rule, edges, values):
    """Step the public equation with dense matrices."""
    (A, B), identity = hippo_matrices(measure, order), np.eye(order)
    state, states = np.zeros(order), []
    for start, stop, value in zip(edges[:-1], edges[1:], values, strict=True):
        if measure == "legs" and start == 0:
            state = value * identity[0]
        elif rule == "zoh":
            h = np.log(stop / start) if measure == "legs" else (stop - start) / window
            flow = linalg.expm(h * np.block([[A, B[:, None]], [np.zeros(order + 1)]]))
            state = flow[:-1] @ np.append(state, value)
        else:
            share = SHARES[rule]
            h = (stop - start) / (start + share * (stop - start) if measure == "legs" else window)
            right = state + h * ((1 - share) * A @ state + B * value)
            state = np.linalg.solve(identity - share * h * A, right)
        states.append(state)
    return np.array(states).T


def run(x, times=None, **parameters):
    case = x[None] if times is None else np.array([times, x])
    hippo = HiPPOFeaturizer(time_channel=None if times is None else 0, **parameters)
    return hippo.fit_transform([case])[0]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("order", [1, 2, 3, 8, 33, 256])
@pytest.mark.parametrize("timed", [False, True])
def test_final_state_is_the_projection(measure, order, timed):
    x, times = holes(noise(14) + 1), stamps(14) if timed else None
    expected = integrate(measure, order, 9.5, *held(x, times))
    assert_allclose(run(x, times, order=order, measure=measure, window=9.5), expected, atol=1e-11)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("length", "order"), [(30_000, 48), (140_000, 6), (280_000, 31)])
def test_long_series_are_as_exact(measure, length, order):
    # Coarse random steps, so that the reference has few intervals; the fine noise cancels below.
    x, n_steps = noise(length), 100
    coarse = noise(n_steps, seed=3)
    parameters = {"order": order, "measure": measure, "window": 0.8137 * length}
    result = run(x + np.repeat(coarse, length // n_steps), **parameters) - run(x, **parameters)
    edges = np.linspace(0, length, n_steps + 1)
    assert_allclose(result, integrate(measure, order, 0.8137 * length, edges, coarse), atol=1e-11)


@pytest.mark.parametrize("measure", MEASURES)
def test_long_series_with_gaps_and_timestamps(measure):
    x, times = noise(400_000), stamps(400_000)
    keep = np.random.default_rng(0).random(len(x)) < 3e-4
    keep[100_000:300_000] = False
    x[~keep] = np.nan
    expected = integrate(measure, 12, 350_000, *held(x, times))
    assert_allclose(run(x, times, order=12, measure=measure, window=350_000), expected, atol=1e-11)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("kind", ["clean", "missing", "timed"])
@pytest.mark.parametrize("stride", [1, 7])
def test_each_frame_is_the_projection_so_far(measure, kind, stride):
    x = noise(700) if kind == "clean" else holes(noise(700))
    times = stamps(700) if kind == "timed" else None
    parameters = {"order": 11, "measure": measure, "window": 150.5, "stride": stride}
    frames = run(x, times, output="sequence", **parameters)
    assert frames.shape == (11, 700 // stride)
    for n in [7, 14, 147, 154, 441, 700]:
        edges, values = held(x[:n], None if times is None else times[:n])
        expected = integrate(measure, 11, 150.5, edges, values)
        assert_allclose(frames[:, n // stride - 1], expected, atol=1e-11)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("length", "order"), [(300, 256), (300_000, 3)])
def test_last_frame_is_the_final_state(measure, length, order):
    x, parameters = noise(length) + 2, {"order": order, "measure": measure, "window": length / 9}
    assert_allclose(
        run(x, output="sequence", **parameters)[:, -1], run(x, **parameters), atol=1e-10
    )


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", ["clean", "missing", "timed"])
def test_rules_equal_dense_steps(measure, rule, kind):
    order = 3 if rule == "euler" else 10
    x = np.sin(np.arange(120) / 9) + 0.1 * noise(120)
    x, times = holes(x, 0.2) if kind == "missing" else x, stamps(120) if kind == "timed" else None
    expected = dense_steps(measure, order, 60, rule, *held(x, times))
    parameters = {"order": order, "measure": measure, "window": 60, "discretization": rule}
    frames = run(x, times, output="sequence", **parameters)
    assert_allclose(frames[:, ~np.isnan(x)], expected, atol=1e-10)
    assert_allclose(run(x, times, **parameters), expected[:, -1], atol=1e-10)


def test_zoh_equals_scipy():
    x, (A, B) = noise(3000), hippo_matrices("legt", 16)
    system = signal.cont2discrete((A / 40, B[:, None] / 40, np.eye(16), np.zeros((16, 1))), 1)
    frames = run(x, order=16, measure="legt", window=40, discretization="zoh", output="sequence")
    assert_allclose(frames[:, :-1], signal.dlsim(system, x)[1][1:].T, atol=1e-12)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("rule", "rate"), [("bilinear", 2), ("euler", 1), ("backward_euler", 1)])
def test_rules_converge_at_their_rate(measure, rule, rate):
    def error(n):
        x, parameters = np.repeat(noise(8), n // 8), {"order": 5, "measure": measure}
        solution = run(x, discretization="zoh", **parameters)
        return np.abs(run(x, discretization=rule, **parameters) - solution).max()

    assert error(2000) / error(4000) == pytest.approx(2**rate, rel=0.05)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("order", [15, 16])
def test_equations_follow_the_projection_of_a_smooth_signal(measure, order):
    x = 1 + np.sin(np.arange(20_000) / 1500)
    parameters = {"order": order, "measure": measure, "window": 1000}
    result = run(x, discretization="bilinear", **parameters)
    assert_allclose(result, run(x, **parameters), atol=0.02 if measure == "fout" else 1e-3)


def test_matrices_have_the_published_form():
    r3, r5, r15 = np.sqrt([3, 5, 15])
    A, B = hippo_matrices("legs", 3)
    assert_allclose(-A, [[1, 0, 0], [r3, 2, 0], [r5, r15, 3]])
    assert_allclose(B, [1, r3, r5])
    assert_allclose(-hippo_matrices("legt", 3)[0], [[1, -r3, r5], [r3, 3, -r15], [r5, r15, 5]])
    with pytest.raises(ValueError, match="measure must be"):
        hippo_matrices("legx", 3)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("order", [64, 256])
def test_diverging_euler_is_refused(measure, order):
    hippo = HiPPOFeaturizer(order, measure, window=5, discretization="euler")
    with pytest.raises(ValueError, match=r"euler.* diverge"):
        hippo.fit_transform(noise(2, 100))
    assert not hasattr(hippo, "window_")


def test_euler_is_refused_over_a_long_gap():
    hippo = HiPPOFeaturizer(4, "legt", window=100, discretization="euler").fit(noise(2, 1, 500))
    X = noise(2, 1, 900)
    X[1, 0, 10:-1] = np.nan
    with pytest.raises(ValueError, match=r"Case 1 .*diverge"):
        hippo.transform(X)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("rule", ["exact", "bilinear"])
@pytest.mark.parametrize("output", ["features", "sequence"])
def test_a_case_is_the_same_in_any_batch(measure, rule, output):
    X = noise(40, 2, 50) * np.logspace(-6, 6, 40)[:, None, None]
    X[3, 1, 5] = X[7, 0, 45] = X[8, 1, 40:] = np.nan
    hippo = HiPPOFeaturizer(9, measure, 20, rule, output).fit(X)
    ragged = hippo.transform([*X, noise(2, 1), noise(2, 300)])
    for case, in_array, in_list in zip(X, hippo.transform(X), ragged, strict=False):
        alone, atol = hippo.transform([case])[0], 1e-12 * np.nanmax(case)
        assert_allclose(in_array, alone, atol=atol)
        assert_allclose(in_list, alone, atol=atol)


@pytest.mark.parametrize("output", ["features", "sequence"])
@pytest.mark.parametrize("shape", [(60, 2, 5000), (1, 1, 300_000)])
def test_threads_do_not_change_the_result(output, shape):
    X = holes(noise(*shape)) if output == "features" else noise(*shape)
    one, three = (HiPPOFeaturizer(8, "legt", 99, output=output, n_threads=n) for n in (1, 3))
    assert_array_equal(one.fit_transform(X), three.fit_transform(X))


@pytest.mark.parametrize("measure", MEASURES)
def test_missing_samples_repeat_the_state(measure):
    x = np.array([np.nan, 1, 2, np.nan, np.nan, 3])
    frames = run(x, order=4, measure=measure, output="sequence")
    assert not frames[:, 0].any()
    assert_allclose(frames[:, 3:5], frames[:, [2, 2]], atol=1e-14)
    assert_allclose(frames[:, 5], run(np.array([1, 1, 2, 3, 3, 3]), order=4, measure=measure))


@pytest.mark.parametrize(("order", "stride"), [(1, 1), (7, 2), (32, 1), (128, 1)])
@pytest.mark.parametrize("timed", [False, True])
def test_long_legs_sequences_are_as_exact(order, stride, timed):
    values, times = noise(5000), None
    if timed:
        values, times = holes(values), stamps(5000) + 900 * (np.arange(5000) > 2000)
    hippo = HiPPOFeaturizer(
        order, output="sequence", stride=stride, time_channel=0 if timed else None
    )
    (frames,) = hippo.fit_transform([np.array([times, values]) if timed else values])
    for n in (40, 700, 2002, 3334, 5000):
        edges, present = held(values[:n], times[:n] if timed else None)
        expected = integrate("legs", order, None, edges, present, n_nodes=order // 2 + 1)
        assert_allclose(frames[:, n // stride - 1], expected, atol=1e-11)


@pytest.mark.parametrize(("order", "length"), [(1, 2), (5, 9), (32, 60), (64, 300)])
def test_a_batch_of_short_legs_sequences_is_as_exact(order, length):
    X = noise(11, 1, length)
    frames = HiPPOFeaturizer(order, output="sequence").fit_transform(X)
    for case, n in [(0, 1), (3, 2), (8, length // 2), (10, length)]:
        expected = integrate("legs", order, None, *held(X[case, 0, :n]))
        assert_allclose(frames[case, :, n - 1], expected, atol=1e-11)


def test_short_series_keep_one_frame():
    frames = run(np.array([1.0, 3.0]), order=2, output="sequence", stride=5)
    assert_allclose(frames, [[2], [np.sqrt(3) / 2]])
    assert_allclose(run(np.array([4.0]), order=3), [4, 0, 0], atol=1e-14)
    lone = HiPPOFeaturizer(1, "legt", 8, time_channel=0).fit([np.array([[0, 2, 4], [1, 1, 1]])])
    assert_allclose(lone.transform([np.array([[7], [4]])]), [[1]])


@pytest.mark.parametrize("n_cases", [2, 40])
@pytest.mark.parametrize("output", ["features", "sequence"])
def test_types_and_layouts(n_cases, output):
    X = np.random.default_rng(0).integers(-(2**15), 2**15, (n_cases, 2, 30)).astype(np.int16)
    hippo = HiPPOFeaturizer(5, "legt", 12, output=output).fit(X)
    expected, frozen = hippo.transform(X.astype(float)), X.astype(float)
    frozen.flags.writeable = False
    for given_ in (X, frozen, np.asfortranarray(X), np.repeat(X, 2, axis=2)[:, :, ::2]):
        assert_allclose(hippo.transform(given_), expected, atol=1e-9)
    single = hippo.transform(X.astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=0.02)


@pytest.mark.parametrize("shape", [(3, 1, 50), (40, 1, 50), (3, 1, 140_000)])
@pytest.mark.parametrize("output", ["features", "sequence"])
@pytest.mark.parametrize("rule", ["exact", "bilinear"])
def test_infinity_names_the_case_even_outside_the_window(shape, output, rule):
    X = noise(*shape)
    hippo = HiPPOFeaturizer(2, "legt", 5, rule, output).fit(X)
    X[2, 0, 1] = np.inf
    for method in (hippo.transform, hippo.fit, hippo.fit_transform):
        with pytest.raises(ValueError, match="Case 2 contains infinity"):
            method(X)


@pytest.mark.parametrize("measure", MEASURES)
def test_unit_and_origin_of_time_do_not_matter(measure):
    x, ticks = np.arange(40) % 7, np.cumsum(np.arange(40) % 3 + 1)
    expected = run(x, ticks, order=6, measure=measure)
    for times in (ticks * 1e-6, ticks + 1.7e9, ticks + 1_700_000_000_000_000_000):
        assert_allclose(run(x, times, order=6, measure=measure), expected, atol=1e-7)
    assert_allclose(run(x, np.arange(40.0), measure=measure), run(x, measure=measure), atol=1e-12)


def test_time_channel_gets_no_features():
    X = np.stack([noise(2, 9), np.tile(stamps(9), (2, 1)), noise(2, 9, seed=1)], axis=1)
    hippo = HiPPOFeaturizer(2, time_channel=-2).fit(X)
    assert list(hippo.get_feature_names_out()) == [
        "ch0_legs0",
        "ch0_legs1",
        "ch2_legs0",
        "ch2_legs1",
    ]
    assert_allclose(hippo.transform(X)[1, 2:], run(X[1, 2], X[1, 1], order=2))
    X[0, :, 4] = np.nan
    assert_allclose(hippo.transform(X)[0], hippo.transform([np.delete(X[0], 4, axis=1)])[0])


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 2, 1, 3], "run backwards at time point 2"),
        (np.array([5, 6, 4, 7], np.uint64), "run backwards at time point 2"),
        ([0, 1, np.nan, 3], "no timestamp"),
        ([0, 1, 2, np.inf], "infinity"),
        ([3, 3, 3, 3], "all equal"),
        (np.float32(1.7e9 + 100 * np.arange(4)), "float32 is too coarse"),
        (1.7e18 + 300 * np.arange(4), "float64 is too coarse"),
    ],
)
def test_bad_timestamps_name_the_case(times, message):
    times = np.asarray(times)
    X = [np.array([[0.0, 1], [1, 1]]), np.array([times, np.ones_like(times)])]
    with pytest.raises(ValueError, match=f"Case 1 .*{message}"):
        HiPPOFeaturizer(time_channel=0).fit(X)


@pytest.mark.parametrize("measure", MEASURES)
def test_reconstruction_lines_up_with_the_series(measure):
    x = np.sin(2 * np.pi * np.arange(2000) / 250) + 0.5
    window = 25 if measure == "lagt" else 500
    hippo = HiPPOFeaturizer(64, measure, window).fit(x[None])
    Z = hippo.transform(x[None])
    back = hippo.inverse_transform(Z)[0]
    assert len(back) == (2000 if measure == "legs" else window)
    assert_allclose(back, x[-len(back) :], atol=0.01)
    whole = hippo.inverse_transform(Z, 2000)[0]
    assert_allclose(whole[-len(back) :], back)
    assert np.isnan(whole[0]) == (measure != "legs")
    with pytest.raises(ValueError, match="pass one frame"):
        hippo.inverse_transform(Z[:, :, None])


@pytest.mark.parametrize(
    "parameters",
    [
        {"order": 0},
        {"order": 1025},
        {"measure": "legx"},
        {"window": 0},
        {"window": np.nan},
        {"discretization": "tustin"},
        {"stride": 0},
        {"time_channel": 2},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        HiPPOFeaturizer(**parameters).fit(noise(2, 2, 9))


def test_huge_output_is_refused():
    hippo = HiPPOFeaturizer(1024, output="sequence").fit(noise(1, 1, 9))
    with pytest.raises(ValueError, match="Raise stride"):
        hippo.transform(np.broadcast_to(1.0, (1, 1, 10**9)))


@pytest.mark.parametrize("layout", ["long", "windows"])
def test_memory_is_bounded(layout):
    x = noise(200_000)
    X = sliding_window_view(x, 100) if layout == "windows" else np.tile(x, 100)[None]
    hippo = HiPPOFeaturizer(4, n_threads=1)
    hippo.fit_transform(X[:40, :200_000])
    tracemalloc.start()
    hippo.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 3


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    measure=st.sampled_from(MEASURES),
    rule=st.sampled_from(["exact", "exact", "zoh", "bilinear"]),
    stride=st.sampled_from([None, 1, 3]),
    time_channel=st.sampled_from([None, 0]),
    window=st.sampled_from([0.5, 30, 200.5]),
    cuts=st.lists(st.integers(0, 4) | st.integers(0, 900), max_size=6),
)
def test_any_chunking_equals_the_batch(measure, rule, stride, time_channel, window, cuts):
    case = np.array([stamps(900), holes(noise(900))])
    output = "sequence" if stride else "features"
    hippo = HiPPOFeaturizer(6, measure, window, rule, output, stride or 1, time_channel).fit([case])
    stream, results = hippo.stream(), []
    for chunk in np.split(case, sorted(cuts), axis=1):
        results.append(stream.update(chunk))
        stream = pickle.loads(pickle.dumps(stream))
        if not stride and stream.n_samples_seen_:
            so_far = hippo.transform([case[:, : stream.n_samples_seen_]])[0]
            assert_allclose(results[-1], so_far, atol=1e-9)
    result = np.hstack(results) if stride else results[-1]
    assert_allclose(result, hippo.transform([case])[0], atol=1e-9)


@pytest.mark.parametrize("measure", MEASURES)
def test_stream_does_not_grow(measure):
    stream, sizes = HiPPOFeaturizer(8, measure).fit(noise(1, 300)).stream(), []
    for chunk in noise(50, 1000).astype(np.float32):
        assert stream.update(chunk).dtype == np.float32
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[-1] <= sizes[1] < 8000


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        ([[4, 5], [1, np.inf]], "infinity"),
        ([[4, 2], [1, 1]], "backwards"),
        ([[2], [1]], "backwards"),
        ([1, 2, 3], "shape"),
        ([[1e6], [9]], "diverge"),
    ],
)
def test_bad_chunk_leaves_the_stream_as_it_was(chunk, message):
    case = np.array([[1.0, 2, 3], [5, 6, 7]])
    stream = HiPPOFeaturizer(3, "legt", 50, "euler", time_channel=0).fit([case]).stream()
    stream.update(case)
    before = pickle.dumps(stream)
    with pytest.raises(ValueError, match=message):
        stream.update(chunk)
    assert pickle.dumps(stream) == before


def test_stream_keeps_nanoseconds():
    case = np.array([1_700_000_000_000_000_000 + np.arange(9) ** 2, np.arange(9)])
    stream = HiPPOFeaturizer(4, time_channel=0).fit([case]).stream()
    results = [stream.update(point[:, None]) for point in case.T]
    assert_allclose(results[-1], run(np.arange(9.0), np.arange(9.0) ** 2, order=4))
