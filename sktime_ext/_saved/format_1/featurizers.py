"""The series featurizers and their streams, from format 1 to format 2."""

from typing import Any

import numpy as np


def upgrade_stft(state: dict[str, Any]) -> None:
    """Format 1 read the parameters at every call; format 2 keeps those of the fit."""
    if "floor_" not in state:
        return
    state["_levels_"] = None
    state["fitted_params_"] = {
        "center": bool(state["center"]),
        "sample_rate": state["sample_rate"] and float(state["sample_rate"]),
        "n_mfcc": state["n_bins_"] if state["n_mfcc"] else None,
        "scale": str(state["scale"]),
        "output": str(state["output"]),
        "pooling": tuple(np.atleast_1d(state["pooling"]).tolist()),
        "n_segments": int(state["n_segments"]),
    }


def upgrade_hippo(state: dict[str, Any]) -> None:
    """As for the STFT. Timestamps were always plain numbers."""
    if "window_" not in state:
        return
    state["_levels_"] = None
    state["fitted_params_"] = {
        "order": int(state["order"]),
        "measure": str(state["measure"]),
        "discretization": str(state["discretization"]),
        "output": str(state["output"]),
        "stride": int(state["stride"]),
    }
    channel = state["time_channel"]
    state["time_channel_"] = None if channel is None else int(channel) % state["n_channels_in_"]
    state["_time_kind_"] = "number"


def upgrade_stft_stream(state: dict[str, Any]) -> None:
    """The stream held a whole featurizer."""
    featurizer = dict(state.pop("_featurizer")._as_saved)
    upgrade_stft(featurizer)
    state["_spectrum"] = {
        "window": featurizer["window_"],
        "hop": featurizer["hop_length_"],
        "center": False,
        "scale": featurizer["fitted_params_"]["scale"],
        "floor": featurizer["floor_"],
        "n_mels": featurizer["n_mels_"],
        "mel_range": featurizer["_mel_range_"],
        "bin_width": featurizer["_bin_width_"],
        "n_mfcc": featurizer["fitted_params_"]["n_mfcc"],
    }
    state.update(_n_threads=featurizer["n_threads"], _names=None, _levels=None)


def upgrade_hippo_stream(state: dict[str, Any]) -> None:
    """The settings and each channel's history were tuples."""
    settings = "measure", "order", "window", "discretization"
    past = "state", "edges", "values", "peak"
    state["_settings"] = dict(zip(settings, state["_settings"], strict=True))
    state["_pasts"] = [dict(zip(past, each, strict=True)) for each in state["_pasts"]]
    state.update(_names=None, _levels=None, _time_kind="number")


def upgrade_sliding_dft(state: dict[str, Any]) -> None:
    state["_names"] = None
