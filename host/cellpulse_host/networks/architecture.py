"""Convolutions, then a recurrent layer, then a dense one. Any of the three may be left out."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU}
_LEAST_SPREAD = 0.1  # of the largest: an input that hardly varies must not magnify noise


@dataclass(frozen=True, slots=True, kw_only=True)
class Architecture:
    channels: tuple[int, ...] = ()  # for each convolution
    kernels: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()  # if none are given, each convolution is max-pooled by 2
    recurrent: Literal["rnn", "gru", "lstm"] | None = None
    hidden: int = 0
    bidirectional: bool = False
    dense: int = 0
    activation: str = "relu"
    dropout: float = 0.0  # before the last layer
    whitening: float = 0.0  # if above 0, how faint a pattern is magnified, beside the strongest

    def widened(self, factor: float) -> "Architecture":
        """Every layer's width times `factor`, but no narrower than 16."""

        def width(units: int) -> int:
            return units and max(round(units * factor), 16)

        channels = tuple(map(width, self.channels))
        return replace(self, channels=channels, hidden=width(self.hidden), dense=width(self.dense))


class SequenceNetwork(nn.Module):
    """[batch, channels, steps] to [batch, outputs].

    It scales its own inputs and outputs, so an exported graph needs nothing beside it.
    """

    input_mean: Tensor
    input_spread: Tensor
    output_mean: Tensor
    output_spread: Tensor
    whitener: Tensor | None

    def __init__(self, design: Architecture, inputs: Tensor, targets: Tensor) -> None:
        super().__init__()
        spread = inputs.std(0)
        self.register_buffer("input_mean", inputs.mean(0))
        self.register_buffer("input_spread", spread.clamp(min=_LEAST_SPREAD * float(spread.max())))
        self.register_buffer("output_mean", targets.mean(0))
        self.register_buffer("output_spread", targets.std(0))
        standard = ((inputs - self.input_mean) / self.input_spread).flatten(1)
        whitener = _whitener(standard, design.whitening) if design.whitening else None
        self.register_buffer("whitener", whitener)
        activation, width = ACTIVATIONS[design.activation], inputs.shape[1]

        self.convolutions = nn.Sequential()
        for layer, (channels, size) in enumerate(zip(design.channels, design.kernels, strict=True)):
            stride = design.strides[layer] if design.strides else 1
            convolution = nn.Conv1d(width, channels, size, stride, padding=(size - 1) // 2)
            pooling = [] if design.strides else [nn.MaxPool1d(2)]
            self.convolutions.extend([convolution, activation(), *pooling])
            width = channels

        self.recurrent = None
        if design.recurrent:
            cell = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[design.recurrent]
            self.recurrent = cell(width, design.hidden, bidirectional=design.bidirectional)
            width = design.hidden * (1 + design.bidirectional)
        else:
            width = self.convolutions(inputs[:1]).numel()

        dense = [nn.Linear(width, design.dense), activation()] if design.dense else []
        last = nn.Linear(design.dense or width, targets.shape[1])
        self.head = nn.Sequential(*dense, nn.Dropout(design.dropout), last)

    def forward(self, inputs: Tensor) -> Tensor:
        standard = (inputs - self.input_mean) / self.input_spread
        if self.whitener is not None:
            standard = (standard.flatten(1) @ self.whitener).view_as(standard)
        shapes = self.convolutions(standard)
        if self.recurrent is None:
            summary = shapes.flatten(1)
        else:
            _, states = self.recurrent(shapes.permute(2, 0, 1))
            last = states[0] if isinstance(self.recurrent, nn.LSTM) else states
            summary = torch.cat([last[0], last[1]], 1) if self.recurrent.bidirectional else last[0]
        return torch.addcmul(self.output_mean, self.head(summary), self.output_spread)


def _whitener(rows: Tensor, faintest: float) -> Tensor:
    """The symmetric matrix that gives the rows' patterns an equal spread (ZCA whitening).

    Noise-free curves of one family differ mostly in one or two patterns, and the parameters that
    are hard to tell lie in patterns a hundred times fainter.
    """
    variances, patterns = torch.linalg.eigh(torch.cov(rows.double().T))
    gains = 2 / (variances + faintest**2 * variances.max()).sqrt()
    return Tensor.float(patterns * gains @ patterns.T)
