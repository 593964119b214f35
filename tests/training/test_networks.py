import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

from nsray import InputError
from nsray.models.sound_speed.network import build_network, compute_squared_log_error, mish
from nsray.models.sound_speed.recipe import DenseShape
from nsray.models.third_family.network import SetClassifier
from nsray.models.third_family.recipe import SetShape
from nsray.models.training.keras_loop import KerasLearner
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session


def draw_examples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(256, 30)).astype("f4"), rng.random((256, 6), "f4")


DATA = draw_examples()


def create_learner(schedule, session):
    return KerasLearner(
        lambda: build_network(DenseShape(), 30, 6),
        compute_squared_log_error,
        DATA,
        DATA,
        schedule,
        session,
    )


def test_set_classifier_is_permutation_invariant():
    torch.manual_seed(0)
    network = SetClassifier(SetShape(width=16))
    table = torch.rand(4, 9, 5) * torch.tensor([1, 3, 0.1, 1, 0.5]) + torch.tensor([1, 10, 0, 0, 0])
    table = torch.cat([table, 0.1 * torch.rand(4, 9, 3)], -1)
    scores = network(table)
    torch.testing.assert_close(network(table[:, torch.randperm(9)]), scores)
    assert scores.std(0).min() > 1e-4


def test_mish_and_gradient_match_keras():
    x = tf.constant(np.linspace(-100, 100, 4001), "float32")
    results = []
    for activation in (mish, keras.activations.mish):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = activation(x)
        results.append([y, tape.gradient(y, x)])
    np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-5)


def test_negative_prediction_has_gradient():
    prediction = tf.Variable([[-0.5]])
    with tf.GradientTape() as tape:
        loss = compute_squared_log_error(tf.constant([[0.5]]), prediction)
    assert tape.gradient(loss, prediction).numpy().item() < -1


def test_compiled_epoch_matches_model_fit():
    learner = create_learner(Schedule(epochs=5, batch_size=256, optimizer="nadam"), Session())
    reference = build_network(DenseShape(), 30, 6)
    # Small weights keep the outputs positive, where Keras's loss does not clip.
    weights = [0.3 * weight if weight.ndim == 2 else weight for weight in reference.get_weights()]
    reference.set_weights(weights)
    learner.network.set_weights(weights)
    reference.compile("nadam", "msle")
    expected = reference.fit(*DATA, batch_size=256, epochs=5, verbose=0).history["loss"]
    rng = np.random.default_rng(0)
    assert [learner.train(epoch, rng) for epoch in range(5)] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("optimizer", ["nadam", "muon"])
def test_resumed_keras_training_matches_uninterrupted(optimizer):
    states, schedule = [], Schedule(epochs=4, batch_size=64, optimizer=optimizer, one_cycle=True)
    uninterrupted = Session(report=lambda _, state: states.append(state))
    uninterrupted.run(create_learner(schedule, uninterrupted), schedule)
    resumed = Session(checkpoint=states[1])
    resumed.run(create_learner(schedule, resumed), schedule)
    assert resumed.history == uninterrupted.history
    assert (
        uninterrupted.history[-1]["validation_loss"] < uninterrupted.history[0]["validation_loss"]
    )


def test_divergence_raises_error():
    schedule = Schedule(epochs=3, batch_size=64, optimizer="sgd", learning_rate=1e38)
    session = Session()
    with pytest.raises(InputError, match="diverged"):
        session.run(create_learner(schedule, session), schedule)
