"""A Keras training loop that runs each epoch in one compiled call.

`model.fit` has Python overhead at every step, and in Keras 3 fails with several workers.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session

OPTIMIZERS = {
    "adam": keras.optimizers.Adam,
    "amsgrad": partial(keras.optimizers.Adam, amsgrad=True),
    "muon": partial(keras.optimizers.Muon, weight_decay=0.0, adam_weight_decay=0.0),
    "nadam": keras.optimizers.Nadam,
    "rmsprop": keras.optimizers.RMSprop,
    "sgd": keras.optimizers.SGD,
}

Examples = tuple[np.ndarray, np.ndarray]


class KerasLearner:
    """A Keras network with its optimizer and data, on one worker or several.

    Parameters
    ----------
    build_network : callable
        Creates the network. It is called after seeding, in the distribution strategy's scope.
    compute_loss : callable
        Returns the mean loss of a batch from (targets, outputs).
    training, validation : tuple of ndarray
        Inputs and targets. The training examples are sharded across workers.
    schedule : Schedule
        Optimizer, learning rate, batch size and epoch count.
    session : Session
        This worker's rank, seed and resources.
    """

    def __init__(
        self,
        build_network: Callable[[], keras.Model],
        compute_loss: Callable[[Any, Any], Any],
        training: Examples,
        validation: Examples,
        schedule: Schedule,
        session: Session,
    ) -> None:
        with suppress(RuntimeError):  # TensorFlow's settings are immutable once it is initialized.
            if not session.gpu:  # TensorFlow otherwise claims every visible GPU, reserved or not.
                tf.config.set_visible_devices([], "GPU")
            for device in tf.config.get_visible_devices("GPU"):
                # TensorFlow otherwise reserves all memory of a GPU that other trainings share.
                tf.config.experimental.set_memory_growth(device, True)
            tf.config.threading.set_intra_op_parallelism_threads(session.threads)
            tf.config.threading.set_inter_op_parallelism_threads(session.workers)
        is_single_worker = session.workers == 1
        distribute = tf.distribute
        self.strategy = (
            distribute.get_strategy()
            if is_single_worker
            else distribute.MultiWorkerMirroredStrategy()
        )
        keras.utils.set_random_seed(session.derive_weight_seed(schedule))
        with self.strategy.scope():
            self.network = build_network()
            optimizer = OPTIMIZERS[schedule.optimizer]
            self.optimizer = optimizer(global_clipnorm=schedule.max_gradient_norm)
            self.optimizer.build(self.network.trainable_variables)
        self.compute_loss, self.schedule, self.workers = compute_loss, schedule, session.workers
        self.step_count, self.batch_size = session.split_epoch(schedule, len(training[0]))
        self.training = [tf.constant(part[session.rank :: session.workers]) for part in training]
        self.validation = [tf.constant(part) for part in validation]
        # XLA cannot compile the exchange of gradients between workers.
        self._compiled_epoch = tf.function(self._run_epoch, jit_compile=is_single_worker)
        self._compiled_loss = tf.function(
            lambda x, y: compute_loss(y, self.network(x)), jit_compile=is_single_worker
        )

    def train(self, epoch: int, rng: np.random.Generator) -> float:
        """Train for one epoch.

        Parameters
        ----------
        epoch : int
            Zero-based index, which determines the learning rates.
        rng : Generator
            Shuffles the examples.

        Returns
        -------
        float
            Mean training loss.
        """
        order = rng.permutation(len(self.training[0]))[: self.step_count * self.batch_size].astype(
            np.int32
        )
        progress = (epoch + np.arange(self.step_count) / self.step_count) / self.schedule.epochs
        learning_rates = np.array(
            [self.schedule.compute_learning_rate(fraction) for fraction in progress], np.float32
        )
        return float(
            self._compiled_epoch(*self.training, order.reshape(self.step_count, -1), learning_rates)
        )

    def validate(self) -> float:
        """Return the mean loss on the validation examples."""
        return float(self._compiled_loss(*self.validation))

    def get_state(self) -> list[np.ndarray]:
        """Return the values of the network's and the optimizer's variables."""
        return [variable.numpy() for variable in self._list_variables()]

    def restore(self, state: list[np.ndarray]) -> None:
        """Restore the network and the optimizer from a checkpoint.

        Parameters
        ----------
        state : list[ndarray]
            Variable values, in the order in which they were saved.
        """
        for variable, value in zip(self._list_variables(), state, strict=True):
            variable.assign(value)

    def _list_variables(self) -> list[Any]:
        return [*self.network.variables, *self.optimizer.variables]

    def _run_epoch(self, inputs: Any, targets: Any, order: Any, learning_rates: Any) -> Any:
        total = 0.0
        for step in tf.range(self.step_count):
            self.optimizer.learning_rate.assign(learning_rates[step])
            batch = tf.gather(inputs, order[step]), tf.gather(targets, order[step])
            total += self.strategy.reduce(
                "SUM", self.strategy.run(self._run_step, batch), axis=None
            )
        return total / self.step_count

    def _run_step(self, inputs: Any, targets: Any) -> Any:
        weights = self.network.trainable_variables
        with tf.GradientTape() as tape:
            compute_loss = (
                self.compute_loss(targets, self.network(inputs, training=True)) / self.workers
            )
        self.optimizer.apply(tape.gradient(compute_loss, weights), weights)
        return compute_loss
