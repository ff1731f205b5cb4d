"""Converts seeded Keras models, with TensorFlow and tf2onnx: `from_keras.py FOLDER`.

Each gets a folder with `model.onnx` and inputs of three sizes, for `agreement.py --exported`.
"""

import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers


def mobilenet() -> Any:
    """Batch norm is calibrated on noise, or the activations of random weights would vanish."""
    model = keras.applications.MobileNetV3Small(
        (96, 96, 3), weights=None, include_preprocessing=False, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(keras.random.normal((8, 96, 96, 3)), training=True)
    return model


def unet() -> Any:
    image = keras.Input((None, None, 3))
    fine = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    x = layers.SeparableConv2D(32, 3, padding="same", activation="elu")(layers.MaxPool2D()(fine))
    x = layers.Conv2D(32, 3, strides=2, padding="same", activation="swish")(x)
    x = layers.Conv2DTranspose(16, 3, strides=2, padding="same")(x)
    x = layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(x), fine])
    return keras.Model(image, layers.Conv2D(5, 1, activation="softmax")(x))


def recurrent() -> Any:
    features = keras.Input((None, 24))
    x = layers.Bidirectional(layers.LSTM(32, return_sequences=True))(features)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    return keras.Model(features, layers.Dense(10)(layers.GRU(32)(x)))


SHAPES: dict[Any, list[tuple[int, ...]]] = {
    mobilenet: [(1, 96, 96, 3), (2, 96, 96, 3), (5, 96, 96, 3)],
    unet: [(1, 32, 48, 3), (2, 4, 4, 3), (3, 100, 60, 3)],
    recurrent: [(2, 9, 24), (1, 1, 24), (3, 37, 24)],
}


def main(root: str) -> None:
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    for build, shapes in SHAPES.items():
        model, folder = build(), Path(root, f"{build.__name__}-keras")
        folder.mkdir(parents=True, exist_ok=True)
        for number, shape in enumerate(shapes):
            np.savez(folder / f"inputs-{number}.npz", x=random.standard_normal(shape, np.float32))
        model(np.zeros(shapes[0], np.float32))  # Keras exports only a model that has been called.
        signature = [keras.InputSpec("float32", model.input_shape, name="x")]
        model.export(folder / "model.onnx", format="onnx", input_signature=signature)


if __name__ == "__main__":
    main(*sys.argv[1:])
