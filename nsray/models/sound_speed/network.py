"""The network of Chatterjee et al., from stars to c_s², with its loss and its ONNX export."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nsray.models.sound_speed.recipe import DenseShape

# The paper divides by 3 M☉ and 20 km. Centering only shifts the first layer's bias.
INPUT_CENTRE, INPUT_SCALE = np.array([[1.5, 12.0], [3.0, 20.0]], np.float32)


@tf.custom_gradient
def mish(x: Any) -> Any:
    """Apply the Mish activation with one exponential instead of three.

    x tanh(softplus x) = x n / (n + 2), where n = eˣ(eˣ + 2).

    Parameters
    ----------
    x : Tensor
        Inputs.

    Returns
    -------
    Tensor
        Activations. `tf.custom_gradient` consumes the gradient function.
    """
    e = tf.exp(tf.minimum(x, 20.0))
    fraction = 2 / (e * (e + 2) + 2)
    slope = 1 - fraction + x * fraction * fraction * e * (e + 1)
    return x * (1 - fraction), lambda upstream: upstream * slope


def build_network(shape: DenseShape, input_count: int, output_count: int) -> keras.Model:
    """Build the dense network, with tanh outputs whose initial bias corresponds to 0.5.

    Parameters
    ----------
    shape : DenseShape
        Width, depth and activation.
    input_count, output_count : int
        Twice the number of stars, and the number of segments.

    Returns
    -------
    keras.Model
        The untrained network.
    """
    activation = mish if shape.activation == "mish" else shape.activation
    hidden = [keras.layers.Dense(shape.width, activation) for _ in range(shape.layers)]
    initial_bias = keras.initializers.Constant(np.arctanh(0.5))
    output_layer = keras.layers.Dense(output_count, "tanh", bias_initializer=initial_bias)
    return keras.Sequential([keras.Input((input_count,)), *hidden, output_layer])


def compute_squared_log_error(truth: Any, prediction: Any) -> Any:
    """Compute the mean squared logarithmic error without clipping.

    The Keras loss clips negative predictions, which leaves them without a gradient.

    Parameters
    ----------
    truth, prediction : Tensor, shape (set_count, segment_count)
        True and predicted c_s².

    Returns
    -------
    Tensor
        The scalar mean of ln²((1 + truth) / (1 + prediction)).
    """
    return tf.reduce_mean(tf.square(tf.math.log((1 + truth) / (1.000001 + prediction))))


def export_onnx(network: keras.Model, shape: DenseShape, star_count: int) -> bytes:
    """Export a network together with the scaling of its inputs.

    Parameters
    ----------
    network : keras.Model
        The trained network.
    shape : DenseShape
        Its architecture.
    star_count : int
        The number of stars in a set.

    Returns
    -------
    bytes
        An ONNX graph from a table of stars to the c_s² of each segment.
    """
    import tf2onnx

    # A copy, because distributed variables cannot be frozen into a graph.
    local_network = build_network(shape, 2 * star_count, network.output_shape[1])
    local_network.set_weights(network.get_weights())
    signature = [tf.TensorSpec((None, star_count, 5), name="table")]

    @tf.function(input_signature=signature)
    def predict(table: Any) -> Any:
        inputs = tf.reshape((table[..., :2] - INPUT_CENTRE) / INPUT_SCALE, (-1, 2 * star_count))
        return tf.maximum(local_network(inputs), 1e-3)

    return tf2onnx.convert.from_function(predict, signature, opset=18)[0].SerializeToString()
