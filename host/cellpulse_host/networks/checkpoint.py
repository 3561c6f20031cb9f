"""The state of a training run on disk: tensors in an NPZ file, with their nesting as JSON."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cellpulse.errors import CellpulseError
from cellpulse.stored import write_whole

FORMAT_VERSION = 1


def save_state(path: Path, state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            name = f"tensor_{len(arrays)}"
            arrays[name] = value.detach().cpu().numpy()
            return {"tensor": name}
        if isinstance(value, dict):  # as pairs, since an optimizer's keys are numbers
            return {"pairs": [[key, pack(item)] for key, item in value.items()]}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    layout, file = json.dumps(pack(state)), io.BytesIO()
    np.savez(file, format_version=FORMAT_VERSION, layout=layout, **arrays)
    write_whole(path, file.getvalue())


def load_state(path: Path) -> dict[str, Any]:
    def unpack(value: Any) -> Any:
        if isinstance(value, dict) and "tensor" in value:
            return torch.from_numpy(arrays[value["tensor"]])
        if isinstance(value, dict):
            return {key: unpack(item) for key, item in value["pairs"]}
        return [unpack(item) for item in value] if isinstance(value, list) else value

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if arrays["format_version"] == FORMAT_VERSION:
                return dict(unpack(json.loads(str(arrays["layout"]))))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        pass
    raise CellpulseError(
        f"The checkpoint {path} is damaged, or of another release. Delete it to train afresh."
    )
