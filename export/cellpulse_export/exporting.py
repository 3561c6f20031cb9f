"""A bundle's models in a target's form, each run against its original before anything is kept."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace

from cellpulse.errors import CellpulseError
from cellpulse.inference.bundle import FOREST_FILE, MANIFEST_FILE, NETWORK_FILE, Manifest
from cellpulse.inference.forest import Forest
from cellpulse.inference.network import Network
from cellpulse.inference.runtimes import TFLITE_FILE, TensorRtNetwork, TfLiteNetwork
from cellpulse.inference.tables.model import KIND, TableModel
from cellpulse.stored import write_whole
from cellpulse_export.c_forest import flash_bytes, forest_to_c, shrink_to_flash
from cellpulse_export.c_network import network_to_c
from cellpulse_export.c_text import Files, compiled, predictor
from cellpulse_export.chain import Array, Chain, read_chain
from cellpulse_export.forest_onnx import forest_to_onnx
from cellpulse_export.parity import TOLERANCES, Parity, differences, run_all
from cellpulse_export.pruning import leaf_probes, split_count
from cellpulse_export.quantize import to_fp16, to_int8
from cellpulse_export.table_forest import forest_of
from cellpulse_export.tensorrt import check_graph

PARITY_FILE = "parity.json"
PROBES = 1000
_RANGE_EXAMPLES = 400
_NO_COMPILER = "Install a C compiler (cc) to have it checked."
_Predict = Callable[[Array], object]


class Request(NamedTuple):
    target: str
    precision: str = "fp32"
    max_flash: int | None = None


class Exported(NamedTuple):
    files: Files
    parity: Parity


def _checked(
    files: Files,
    main: str,
    request: Request,
    runtime: str,
    predict: _Predict | None,
    probes: Array,
    expected: Array,
    outputs: list[str],
) -> Exported:
    parity = Parity(
        file=main, precision=request.precision, size_bytes=len(files[main]), runtime=None
    )
    if predict is not None:
        found, latency_us = run_all(predict, probes)
        errors = differences(outputs, expected, found)
        parity = replace(
            parity, runtime=runtime, inputs=len(probes), latency_us=latency_us, errors=errors
        )
    return Exported(files, parity)


def export_network(
    folder: Path, manifest: Manifest, request: Request, calibration: Array, probes: Array
) -> Exported:
    """For the targets that the daemon runs, the result is a bundle too."""
    target, precision, max_flash = request
    if max_flash is not None:
        raise CellpulseError("--max-flash shrinks forests. For a network, use --precision int8.")
    if precision not in {"tensorrt": ("fp32", "fp16"), "onnx": TOLERANCES}.get(
        target, ("fp32", "int8")
    ):
        others = "onnx or tensorrt" if precision == "fp16" else "onnx, tflite or c"
        raise CellpulseError(f"There is no {precision} for {target}. For that, use --to {others}.")
    original = (folder / NETWORK_FILE).read_bytes()
    model, expected = onnx.load_from_string(original), run_all(Network(original), probes)[0]
    if any(node.op_type in ("DequantizeLinear", "Cast") for node in model.graph.node):
        raise CellpulseError(f"{folder} is quantized already. Export the bundle that it came from.")
    files = {MANIFEST_FILE: (folder / MANIFEST_FILE).read_bytes(), NETWORK_FILE: original}
    check = partial(
        _checked, request=request, probes=probes, expected=expected, outputs=manifest.outputs
    )
    if target == "tensorrt":
        remark = (
            f"The daemon builds the engine on the device, in fp16 if it can; {check_graph(model)}."
        )
        try:
            engine: _Predict | None = TensorRtNetwork(folder / NETWORK_FILE)
        except CellpulseError as error:
            engine, remark = None, f"{error} {remark}"
        _, parity = check(
            files,
            NETWORK_FILE,
            request=request._replace(precision="fp16"),
            runtime="TensorRT",
            predict=engine,
        )
        return Exported(files, replace(parity, remark=remark))
    if precision != "fp32":
        model = to_int8(model, calibration) if precision == "int8" else to_fp16(model)
    if target == "onnx":
        files[NETWORK_FILE] = model.SerializeToString()
        return check(
            files, NETWORK_FILE, runtime="onnxruntime", predict=Network(files[NETWORK_FILE])
        )
    name, chain = _c_name(manifest.kind), read_chain(model)
    if target == "tflite":
        return _as_tflite(chain, files, check, calibration if precision == "int8" else None)
    files = network_to_c(chain, name, manifest.kind == "pulse", manifest.outputs)
    code = compiled(files, name)
    _, parity = check(
        files,
        f"src/{name}.c",
        runtime="C",
        predict=predictor(code, name, len(manifest.outputs)) if code else None,
    )
    arrays = [
        a
        for layer in (*chain.convolutions, *chain.gru, *chain.dense)
        for a in (*layer.weights, layer.bias)
    ]
    arrays += [chain.mean, chain.spread, chain.whitener]
    size = sum(array.nbytes for array in arrays if array is not None)
    return Exported(
        files,
        replace(
            parity,
            size_bytes=size,
            remark="The size is that of its weights." if code else _NO_COMPILER,
        ),
    )


def _as_tflite(
    chain: Chain, files: Files, check: Callable[..., Exported], calibration: Array | None
) -> Exported:
    """In full int8 if that is good enough, and otherwise with its activations in int16."""
    from cellpulse_export.tflite import to_tflite

    remark = ""
    for bits in (8, 16):
        graph = to_tflite(chain)
        if calibration is not None:
            graph.to_integers(calibration[:_RANGE_EXAMPLES], bits)
        files = files | {TFLITE_FILE: graph.to_bytes()}
        _, parity = check(
            files, TFLITE_FILE, runtime="LiteRT", predict=TfLiteNetwork(files[TFLITE_FILE])
        )
        if not parity.failures or calibration is None or bits == 16:
            break
        lost = max(each.mean / each.range for each in parity.errors)
        remark = f"Activations are int16: in int8, the mean error was {lost:.1%} of a range."
    return Exported(files, replace(parity, remark=remark))


def export_forest(folder: Path, manifest: Manifest, request: Request, part: str = "") -> Exported:
    target, precision, max_flash = request
    if (
        target not in ("c", "onnx")
        or precision == "fp16"
        or (target == "onnx" and (precision != "fp32" or max_flash))
    ):
        raise CellpulseError(
            "A forest goes --to onnx in fp32, or --to c in fp32 or int8, with any --max-flash."
        )
    whole = forest = (
        forest_of(TableModel.load(folder))
        if manifest.kind == KIND
        else Forest.load(folder / FOREST_FILE)
    )
    if (whole.features, whole.values.shape[1]) != (len(manifest.inputs), 1):
        raise CellpulseError(
            f"{folder} is damaged: its forest is not its manifest's. Train it again."
        )
    ranges = np.array([(each.low, each.high) for each in manifest.inputs]).T
    usual = probes = leaf_probes(whole, ranges, PROBES, on_thresholds=False)
    if max_flash is not None:
        forest = shrink_to_flash(
            whole, precision, max_flash, leaf_probes(whole, ranges, 4 * PROBES, False)
        )
    if precision == "fp32":
        probes = np.vstack([usual, leaf_probes(forest, ranges, 3 * PROBES, on_thresholds=True)])
    check = partial(
        _checked,
        request=request,
        probes=probes,
        expected=forest.predict(probes),
        outputs=manifest.outputs,
    )
    if target == "onnx":
        main = f"forest{'_' * bool(part)}{part}.onnx"
        files = {main: forest_to_onnx(forest).SerializeToString()}
        return check(files, main, runtime="onnxruntime", predict=Network(files[main]))
    name = _c_name(f"{manifest.kind} {part}")
    files = forest_to_c(forest, name, manifest.inputs, manifest.outputs[0], precision)
    code = compiled(files, name)
    _, parity = check(
        files, f"src/{name}.c", runtime="C", predict=predictor(code, name, 1) if code else None
    )
    splits = split_count(forest)
    remark = f"{forest.trees} trees and {splits} splits. The size is a bound on their flash. "
    return Exported(
        files,
        replace(
            parity,
            size_bytes=flash_bytes(forest, precision),
            given_up=differences(manifest.outputs, whole.predict(usual), forest.predict(usual))
            * (forest is not whole),
            remark=(remark + _NO_COMPILER * (code is None)).strip(),
        ),
    )


def _c_name(words: str) -> str:
    return "_".join(
        ["cellpulse", *"".join(c if c.isascii() and c.isalnum() else " " for c in words).split()]
    )


def write_exports(exports: list[Exported], output: Path) -> None:
    """Nothing is written if any is beyond its tolerance."""
    for _, parity in exports:
        measure, share = TOLERANCES[parity.precision]
        for each in parity.failures[:1]:
            raise CellpulseError(
                f"{parity.file} fails its parity check: the {measure} error of {each.output} is "
                f"{getattr(each, measure):.2g}, over {share:g} of its range of {each.range:.3g}. "
                "Nothing was written. Use a finer --precision, or --to onnx."
            )
    for files, _ in exports[::-1]:
        for name, content in files.items():
            write_whole(output / name, content)
    report = {"format_version": 1, "files": [parity for _, parity in exports]}
    write_whole(
        output / PARITY_FILE, msgspec.json.format(msgspec.json.encode(report), indent=1) + b"\n"
    )
