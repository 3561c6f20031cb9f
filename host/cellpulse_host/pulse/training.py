"""Train the CNN-GRU, score its export on unseen pulses, and write the bundle."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import torch

from cellpulse.circuit.encoding import INPUTS, OUTPUTS, decode_circuit
from cellpulse.inference.bundle import NETWORK_FILE, Manifest
from cellpulse.inference.network import Network
from cellpulse_export.bundle import describe_inputs, write_bundle
from cellpulse_export.network import to_onnx
from cellpulse_host.progress import track
from cellpulse_host.pulse.dataset import Dataset, held_out_set, training_set
from cellpulse_host.pulse.network import CnnGru

_BATCH = 128
_TEST_PULSES = 1000


def train_pulse(
    folder: Path, preset: str, pulses: int, epochs: int, seed: int, command: str
) -> Manifest:
    data = training_set(preset, pulses, seed)
    inputs, targets = torch.from_numpy(data.inputs), torch.from_numpy(data.targets)
    torch.manual_seed(seed)
    network = CnnGru(inputs, targets)
    _fit(network, inputs, targets, epochs)
    onnx_model = to_onnx(network, inputs[:1])
    test, exported = held_out_set(preset, _TEST_PULSES, seed), Network(onnx_model)
    manifest = Manifest(
        kind="pulse",
        inputs=describe_inputs(((name, "1") for name in INPUTS), data.inputs),
        outputs=list(OUTPUTS),
        scores={
            "mape_percent": _mape_percent(test, [exported(x) for x in test.inputs]),
            "mape_percent_of_mean_shape": _mape_percent(
                test, [data.targets.mean(0).tolist()] * len(test.inputs)
            ),
        },
        credit=f"Simulated pulses only: {len(inputs)} Sobol points of the {preset} preset.",
        command=command,
    )
    write_bundle(folder, manifest, NETWORK_FILE, onnx_model)
    return manifest


def _fit(network: CnnGru, inputs: torch.Tensor, targets: torch.Tensor, epochs: int) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=1e-3)
    steps = epochs * -(-len(inputs) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 8e-3, total_steps=steps + 1, pct_start=0.1
    )
    for _ in track(range(epochs), "Training"):
        for batch in torch.split(torch.randperm(len(inputs)), _BATCH):
            error = (network(inputs[batch]) - targets[batch]) / network.output_spread
            optimizer.zero_grad()
            error.abs().mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()


def _mape_percent(test: Dataset, outputs: list[list[float]]) -> float:
    found = np.array([astuple(circuit) for circuit in map(decode_circuit, outputs, test.windows)])
    truth = np.array([astuple(circuit) for circuit in test.circuits])
    return round(float(100 * np.abs(found / truth - 1).mean()), 4)
