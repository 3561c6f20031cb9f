"""The CNN-GRU."""

import torch
from torch import Tensor, nn


class CnnGru(nn.Module):
    """Two convolutions find local shape, and a GRU reads it from early times to late.

    It scales its own inputs and outputs, so the exported graph needs nothing beside it.
    """

    input_mean: Tensor
    input_spread: Tensor
    output_mean: Tensor
    output_spread: Tensor

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        super().__init__()
        self.register_buffer("input_mean", inputs.mean(0))
        self.register_buffer("input_spread", inputs.std(0).clamp(min=1e-3))
        self.register_buffer("output_mean", targets.mean(0))
        self.register_buffer("output_spread", targets.std(0))
        self.convolutions = nn.Sequential(
            nn.Conv1d(inputs.shape[1], 24, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(24, 32, 4, stride=2, padding=1),
            nn.ReLU(),
        )
        self.gru = nn.GRU(32, 56)
        self.head = nn.Sequential(nn.Linear(56, 56), nn.Tanh(), nn.Linear(56, targets.shape[1]))

    def forward(self, inputs: Tensor) -> Tensor:
        shapes = self.convolutions((inputs - self.input_mean) / self.input_spread)
        _, last_state = self.gru(shapes.permute(2, 0, 1))
        return torch.addcmul(self.output_mean, self.head(last_state[0]), self.output_spread)
