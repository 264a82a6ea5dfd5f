import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sktime_ext import (
    BochnerTimeEncoder,
    ConformerClassifier,
    ConformerSegmenter,
    HiPPOAnomalyDetector,
    HiPPOFeaturizer,
    HiPPOPointRegressor,
    STFTFeaturizer,
    TransformerHawkesRegressor,
    ZCAWhitener,
    plot,
)
from sktime_ext.events import EventSequence

# The second is no valid mathtext, so drawing it as such would raise.
AWKWARD = ["_hidden", r"$\oops{$", "from $5 to $9"]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.fixture(autouse=True)
def _headless():
    mpl.use("Agg")
    yield
    plt.close("all")


def shown(display, texts):
    """Draw the figure, and return the texts as a reader sees them."""
    display.figure_.canvas.draw()
    assert not any(mpl.cbook.is_math_text(text.get_text()) for text in texts)
    return [text.get_text().replace(r"\$", "$").strip() for text in texts]


def event_log(n=12, seed=0, **bounds):
    times = 1 + np.random.default_rng(seed).exponential(size=n).cumsum()
    return EventSequence(times, np.resize(AWKWARD, n), **bounds)


@pytest.fixture(scope="module")
def hawkes():
    model = TransformerHawkesRegressor(d_model=8, n_layers=1, max_epochs=2, random_state=0)
    return model.fit([event_log(seed=seed) for seed in range(8)])


@pytest.fixture(scope="module")
def conformer():
    model = ConformerClassifier(
        d_model=8, n_layers=2, n_heads=2, max_epochs=3, early_stopping=True, random_state=0
    )
    return model.fit(noise(40, 1, 24), np.arange(40) % 2)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"center": False}, {"n_mels": 24}, {"scale": "complex", "output": "sequence"}],
)
def test_spectrogram_puts_a_burst_at_its_time_and_pitch(parameters):
    t = np.arange(8000) / 8000
    case = np.array([noise(8000), np.exp(-(((t - 0.6) / 0.01) ** 2)) * np.sin(2000 * np.pi * t)])
    stft = STFTFeaturizer(256, 16, sample_rate=8000, **parameters).fit([case])
    display = plot.SpectrogramDisplay.from_estimator(stft, case, channel=1)
    row, column = np.unravel_index(display.values.argmax(), display.values.shape)
    assert display.times[column] == pytest.approx(0.6, abs=0.002)
    assert display.frequencies[row] == pytest.approx(1000, abs=60)
    assert_array_equal(display.image_.get_array(), display.values)
    assert shown(display, [display.ax_.yaxis.label]) == ["Frequency (Hz)"]


def test_spectrogram_leaves_the_estimator_alone():
    stft = STFTFeaturizer(64, sample_rate=100, n_mels=8, n_mfcc=5).set_output(transform="pandas")
    display = plot.SpectrogramDisplay.from_estimator(stft.fit(noise(2, 99)), [1.0])
    assert display.values.shape == (5, 1)
    assert shown(display, [display.ax_.yaxis.label]) == ["MFCC"]
    assert isinstance(stft.transform(noise(2, 99)), pd.DataFrame)


@pytest.mark.parametrize("measure", ["legs", "legt", "lagt", "chebt", "fout"])
@pytest.mark.parametrize("timed", [False, True])
def test_reconstruction_lies_on_the_series(measure, timed):
    times = 1e9 + np.cumsum(1 + np.arange(2000) % 3) / 2 if timed else np.arange(2000.0)
    case = np.array([times, noise(2000), np.sin(2 * np.pi * (times - times[0]) / 250)])
    case[2, -100:] = np.nan
    window = 25 if measure == "lagt" else 500
    hippo = HiPPOFeaturizer(
        64, measure, window, output="sequence", time_channel=0 if timed else None
    )
    line = plot.ReconstructionDisplay.from_estimator(hippo.fit([case]), case, channel=-1).line_
    x, y = line.get_data()
    assert x[-1] == pytest.approx(times[-101] - 0.5, abs=0.1)
    assert_allclose(y, np.sin(2 * np.pi * (x + 0.55 - times[0]) / 250), atol=0.025)


def test_reconstructions_share_axes_and_keep_their_names():
    x, ax = noise(50), plt.subplots()[1]
    hippo = HiPPOFeaturizer(4).fit(x[None])
    for name in AWKWARD:
        display = plot.ReconstructionDisplay.from_estimator(
            hippo, x, name=name, ax=ax, show_series=False
        )
    assert shown(display, ax.get_legend().get_texts()) == AWKWARD


def test_whitening_of_a_named_table():
    table = pd.DataFrame(noise(50, 3).cumsum(axis=1), columns=AWKWARD)
    whitener = ZCAWhitener().set_output(transform="pandas").fit(table)
    display = plot.WhiteningDisplay.from_estimator(whitener, table)
    assert_allclose(display.images_[0].get_array(), table.cov())
    assert_allclose(display.images_[1].get_array(), np.eye(3), atol=1e-12)
    assert shown(display, display.ax_[1].get_xticklabels()) == AWKWARD


def test_whitening_of_series_pools_their_time_points():
    X = [noise(4, 30).cumsum(axis=0), 3 * noise(4, 11)]
    whitener = ZCAWhitener("pca", n_components=2).fit(X)
    display = plot.WhiteningDisplay.from_estimator(whitener, X, max_features=3)
    assert_allclose(display.before, np.cov(np.hstack(X))[:3, :3])
    assert_allclose(display.after, np.eye(2), atol=1e-12)


def test_time_kernel_is_the_inner_product():
    encoder = BochnerTimeEncoder(spectrum="gaussian", length_scale=2).fit(np.arange(99.0)[:, None])
    lags, kernel = plot.TimeKernelDisplay.from_estimator(encoder).line_.get_data()
    Z = encoder.transform(lags[:, None])
    assert_allclose(kernel, Z @ Z[0], atol=1e-9)
    assert 6 < lags[-1] < 40


def test_time_kernel_of_a_named_column_of_datetimes():
    table = pd.DataFrame(dict.fromkeys(AWKWARD, pd.date_range("2024-01-01", periods=99, freq="h")))
    encoder = BochnerTimeEncoder(2, periods=["1D"]).fit(table)
    display = plot.TimeKernelDisplay.from_estimator(encoder, column=AWKWARD[1], max_lag="1D")
    left, right = display.ax_
    assert_allclose(display.periods, [24, 12])
    assert display.line_.get_xydata()[-1] == pytest.approx([24, 1])
    texts = [left.title, left.xaxis.label, *right.get_yticklabels()]
    assert shown(display, texts) == [f"Time kernel of {AWKWARD[1]}", "Lag (hours)", "1D", "12h"]
    with pytest.raises(ValueError, match="not among the names"):
        plot.TimeKernelDisplay.from_estimator(encoder, column="day")


def test_training_curves(conformer):
    display = plot.TrainingCurveDisplay.from_estimator(conformer, name=AWKWARD[0])
    for line, key in zip(display.lines_, ["train_loss", "valid_loss"], strict=True):
        assert_allclose(line.get_xydata(), [(row["epoch"], row[key]) for row in conformer.history_])
    texts = display.ax_.get_legend().get_texts()
    assert shown(display, texts) == ["_hidden: training", "_hidden: validation"]
    assert len(plot.TrainingCurveDisplay([1], [0.5]).plot().lines_) == 1


def test_attention_panels(conformer):
    case = noise(1, 30)
    weights, display = (
        conformer.attention(case),
        plot.AttentionDisplay.from_estimator(conformer, case),
    )
    assert_allclose(display.ax_[1, 0].images[0].get_array(), weights[1, 0])
    ax = plt.subplots()[1]
    assert display.plot(ax, layer=0, head=-1).ax_ is ax
    assert_allclose(ax.images[0].get_array(), weights[0, 1])
    assert shown(display, [ax.title]) == ["Layer 0, head 1"]


def test_panels_take_one_axes_or_one_each():
    display, (figure, axes) = plot.WhiteningDisplay(np.eye(2), np.eye(2)), plt.subplots(1, 3)
    assert list(display.plot(axes[:2]).ax_) == list(axes[:2])
    assert display.plot(axes[2]).figure_ is figure
    assert display.ax_[0].get_position().x0 > axes[1].get_position().x1
    with pytest.raises(ValueError, match="2 panel"):
        display.plot(axes)


def test_intensity_follows_the_history_so_far(hawkes):
    sequence = event_log(start=0, end=30)
    display = plot.IntensityDisplay.from_estimator(hawkes, sequence)
    assert display.times[[0, -1]] == pytest.approx([0, 30])
    for n in (1, 5, 12):
        inside = np.flatnonzero(display.times > sequence.times[n - 1] + 1e-9)[:20]
        waits = display.times[inside] - sequence.times[n - 1]
        expected = hawkes.predict_intensity([sequence.head(n)], waits)[0]
        assert_allclose(display.intensity[inside], expected, rtol=1e-4)
    assert shown(display, display.ax_.get_legend().get_texts()) == sorted(AWKWARD)


def test_intensity_of_part_of_a_sequence(hawkes):
    sequence = event_log(3000, start=4)
    display = plot.IntensityDisplay.from_estimator(hawkes, sequence, events=slice(1, 6))
    assert display.times[[0, -1]] == pytest.approx(sequence.times[[1, 5]])
    with pytest.raises(ValueError, match="at most 2,000"):
        plot.IntensityDisplay.from_estimator(hawkes, sequence)
    with pytest.raises(ValueError, match="no time to plot"):
        plot.IntensityDisplay.from_estimator(hawkes, [3.0, 3.0])


def test_intensity_of_tied_datetimes():
    times = np.datetime64("2024-05-02T09:00") + np.array([0, 5, 5, 9, 30, 31])
    model = TransformerHawkesRegressor(d_model=8, n_layers=1, max_epochs=1).fit([times] * 3)
    display = plot.IntensityDisplay.from_estimator(model, times)
    assert_array_equal(display.times[[0, -1]], times[[0, -1]])
    assert np.isfinite(display.intensity).all()
    assert shown(display, [display.ax_.yaxis.label]) == ["Events per second"]


def test_rare_types_are_summed():
    rates = np.tile(np.arange(12.0), (2, 1))
    display = plot.IntensityDisplay(np.arange(2), rates, np.arange(12), [0, 1], [0, 11]).plot()
    assert [line.get_ydata()[0] for line in display.lines_] == [*range(3, 12), 0 + 1 + 2]


@pytest.mark.parametrize("n", [50, 20_000])
def test_exponential_quantiles_lie_on_the_diagonal(n):
    display = plot.GoodnessOfFitDisplay(
        stats.expon.ppf((np.arange(n, 0, -1) - 0.3) / (n + 0.4))
    ).plot()
    x, y = display.line_.get_data()
    assert_allclose(x, y, rtol=0.02)
    assert y[[0, -1]].tolist() == display.rescaled_times[[-1, 0]].tolist()
    assert display.statistic_ < 1 / n


def test_goodness_of_fit_of_a_model(hawkes):
    X = [event_log(seed=9)]
    display = plot.GoodnessOfFitDisplay.from_estimator(hawkes, X, name=AWKWARD[1])
    assert_allclose(display.line_.get_ydata(), np.sort(hawkes.rescaled_times(X)))
    assert shown(display, display.ax_.get_legend().get_texts())[1].startswith(AWKWARD[1])


def test_occlusion_is_drawn_under_its_own_channel():
    frames = [pd.DataFrame(case.T, columns=AWKWARD) for case in noise(9, 3, 30)]
    y = [frame[AWKWARD[1]].sum() for frame in frames]
    model = make_pipeline(HiPPOFeaturizer(1), LinearRegression()).fit(frames, y)
    case = frames[0][AWKWARD[::-1]]
    display = plot.OcclusionDisplay.from_estimator(model, case, window=1, baseline=0)
    assert shown(display, [ax.yaxis.label for ax in display.ax_]) == AWKWARD
    assert_allclose(display.images_[1].get_array()[0], case[AWKWARD[1]], atol=1e-9)
    assert_array_equal(display.ax_[1].lines[0].get_ydata(), case[AWKWARD[1]])
    assert display.plot(max_channels=1).channels_.tolist() == [1]


def test_a_segmentation_shows_predicted_and_true_labels():
    probabilities = np.eye(3)[:, [0, 0, 2, 1]]
    labels = [AWKWARD[0], "unlabelled", AWKWARD[2], AWKWARD[2]]
    display = plot.SegmentationDisplay(noise(3, 4), probabilities, AWKWARD, labels, AWKWARD).plot()
    assert_array_equal(
        [line.get_ydata() for line in display.lines_], [[0, 0, 2, 1], [0, np.nan, 2, 2]]
    )
    assert shown(display, display.ax_[1].get_yticklabels()) == AWKWARD
    assert shown(display, display.ax_[0].get_legend().get_texts()) == AWKWARD


def test_a_segmenters_own_prediction_is_drawn():
    X, y = noise(2, 2, 60), np.tile(np.repeat(["b", "a"], 30), (2, 1))
    model = ConformerSegmenter(d_model=8, n_layers=1, n_heads=2, max_epochs=1).fit(X, y)
    display = plot.SegmentationDisplay.from_estimator(model, X[0], y[0])
    predicted, true = (model.classes_[np.int_(line.get_ydata())] for line in display.lines_)
    assert_array_equal([predicted, true], [model.predict(X[:1])[0], y[0]])
    with pytest.raises(TypeError, match="Expected a fitted segmenter"):
        plot.SegmentationDisplay.from_estimator(HiPPOFeaturizer().fit(X), X[0])


def test_displays_show_the_fit_whatever_was_set_later():
    stft = STFTFeaturizer(32, sample_rate=100, n_mels=5).fit(noise(2, 90))
    expected = plot.SpectrogramDisplay.from_estimator(stft, noise(90))
    stft.set_params(scale="complex", sample_rate=1, center=False)
    actual = plot.SpectrogramDisplay.from_estimator(stft, noise(90))
    assert_array_equal(actual.values, expected.values)
    assert_array_equal(actual.times, expected.times)


def test_wrong_estimators_and_channels_are_named():
    X = noise(3, 2, 40)
    with pytest.raises(NotFittedError):
        plot.SpectrogramDisplay.from_estimator(STFTFeaturizer(), X[0])
    with pytest.raises(TypeError, match="Of a Pipeline pass the step"):
        plot.SpectrogramDisplay.from_estimator(make_pipeline(STFTFeaturizer()).fit(X), X[0])
    with pytest.raises(ValueError, match="channel == 2"):
        plot.ReconstructionDisplay.from_estimator(HiPPOFeaturizer().fit(X), X[0], channel=2)


def test_a_point_regressors_prediction_and_interval_are_drawn():
    x = np.random.default_rng(0).normal(size=200)
    model = HiPPOPointRegressor(random_state=0).fit([x], [x**2])
    display = plot.IntervalDisplay.from_estimator(model, x, x**2, level=0.5)
    assert_array_equal(display.line_.get_ydata(), model.predict([x])[0])
    assert_array_equal(display.bounds, model.predict_quantiles([x], [0.25, 0.75])[0])
    assert_array_equal(display.ax_.lines[0].get_ydata(), x**2)


def test_anomalies_are_drawn_with_the_blamed_one_of_many_channels():
    names = [*AWKWARD, *"abcdefghi"]
    frame = pd.DataFrame(noise(400, 12), columns=names)
    detector = HiPPOAnomalyDetector().fit([frame])
    frame.loc[200:230, "i"] = 50
    display = plot.AnomalyDisplay.from_estimator(detector, frame)
    assert shown(display, display.ax_[0].get_legend().get_texts()) == [*names[:9], "i"]
    assert_array_equal(display.line_.get_ydata(), detector.score_points([frame])[0])
    assert len(display.ax_[0].collections[0].get_paths()) == 1
