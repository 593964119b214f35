"""An epoch of the sound-speed network, batch 1024, beside plain `model.fit` on the same arrays."""

from typing import Any

import keras
import numpy as np

from benchmarks.timing import time_against_peer
from nsray.models.sound_speed.network import build_network, compute_squared_log_error
from nsray.models.sound_speed.recipe import DenseShape
from nsray.models.training.keras_loop import KerasLearner
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session

STEPS, BATCH = 400, 1024


def run() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    data = rng.random((STEPS * BATCH, 30), np.float32), rng.random((STEPS * BATCH, 6), np.float32)
    schedule = Schedule(epochs=1, optimizer="nadam")
    learner = KerasLearner(
        lambda: build_network(DenseShape(), 30, 6),
        compute_squared_log_error,
        data,
        data,
        schedule,
        Session(),
    )
    hidden = [keras.layers.Dense(40, "mish") for _ in range(3)]
    plain = keras.Sequential([keras.Input((30,)), *hidden, keras.layers.Dense(6, "tanh")])
    plain.compile("nadam", "msle")
    row = time_against_peer(
        lambda: learner.train(0, rng), lambda: plain.fit(*data, BATCH, verbose=0)
    )
    return {
        "peer": "Keras model.fit",
        "nsray_ms_a_step": 1e3 * row["nsray_seconds"] / STEPS,
        "peer_ms_a_step": 1e3 * row["peer_seconds"] / STEPS,
        "ratio": row["ratio"],
    }
