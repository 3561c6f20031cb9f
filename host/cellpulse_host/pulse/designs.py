"""Our CNN-GRU, and the paper's five networks with the settings of its Table 2."""

from dataclasses import replace
from typing import NamedTuple

from cellpulse_host.networks.architecture import Architecture
from cellpulse_host.networks.loop import Recipe

_SMALL_WIDTH = 1 / 8
_SMALL_EPOCHS = 100
_HYBRID_HIDDEN = 128  # the paper does not give it


class Design(NamedTuple):
    architecture: Architecture
    recipe: Recipe


def our_design(epochs: int, batch: int, whitening: float) -> Design:
    """20,000 weights. For so small a network, a second-order optimizer is worth its cost."""
    return Design(
        Architecture(
            channels=(24, 32),
            kernels=(5, 4),
            strides=(1, 2),
            recurrent="gru",
            hidden=56,
            dense=56,
            activation="tanh",
            whitening=whitening,
        ),
        Recipe(
            epochs=epochs, batch=batch, learning_rate=8e-3, weight_decay=1e-3, second_order=True
        ),
    )


def _recipe(learning_rate: float, batch: int, weight_decay: float, huber_weight: float) -> Recipe:
    return Recipe(
        epochs=500,
        patience=50,
        averaged_share=0.25,
        learning_rate=learning_rate,
        batch=batch,
        weight_decay=weight_decay,
        huber_weight=huber_weight,
    )


# Its recurrent dropout is left out: with one layer, there is nowhere for it to act. Its `alpha` is
# taken as the Huber weight, since none of the networks has the leaky ReLU that its text mentions.
_TABLE_2 = {
    "lstm": Design(
        Architecture(recurrent="lstm", hidden=320, bidirectional=True, dropout=0.3),
        _recipe(5e-4, 16, 8e-5, 0.4),
    ),
    "gru": Design(
        Architecture(
            recurrent="gru",
            hidden=320,
            bidirectional=True,
            dense=160,
            activation="gelu",
            dropout=0.3,
        ),
        _recipe(1e-4, 64, 7e-6, 0.4),
    ),
    "cnn": Design(
        Architecture(channels=(160, 32), kernels=(3, 7), dense=192, activation="gelu", dropout=0.2),
        _recipe(2e-4, 8, 8e-5, 0.2),
    ),
    "cnn-lstm": Design(
        Architecture(
            channels=(224, 384),
            kernels=(3, 5),
            recurrent="lstm",
            hidden=_HYBRID_HIDDEN,
            dense=256,
            dropout=0.2,
        ),
        _recipe(1e-3, 16, 5e-5, 0.4),
    ),
    "cnn-gru": Design(
        Architecture(
            channels=(192, 288),
            kernels=(5, 5),
            recurrent="gru",
            hidden=_HYBRID_HIDDEN,
            dense=64,
            activation="gelu",
            dropout=0.1,
        ),
        _recipe(7e-4, 16, 1e-6, 0.2),
    ),
}
PAPER_NETWORKS = tuple(_TABLE_2)


def paper_design(name: str, full_size: bool) -> Design:
    """The improved form. The small size is an eighth as wide, and trains a fifth as long."""
    architecture, recipe = _TABLE_2[name]
    if full_size:
        return Design(architecture, recipe)
    return Design(architecture.widened(_SMALL_WIDTH), replace(recipe, epochs=_SMALL_EPOCHS))


def plain(recipe: Recipe) -> Recipe:
    """The paper's baseline: MSE alone, and no averaging of weights."""
    return replace(recipe, huber_weight=0.0, averaged_share=0.0)
