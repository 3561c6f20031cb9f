"""`cellpulse export`"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cellpulse.errors import CellpulseError
from cellpulse_host.commands.training import whole


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("export", help="take a model to a Jetson or a microcontroller")
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="pulse, capacity, life, or a bundle's folder")
    add("--to", required=True, choices=["onnx", "tensorrt", "tflite", "c"])
    add("--precision", choices=["fp32", "fp16", "int8"], default="fp32")
    add(
        "--max-flash", type=partial(whole, 1, 2**32), metavar="BYTES", help="shrink a forest to fit"
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from cellpulse.sources.tables.table import missing_extra

    try:
        _export(options)
    except ModuleNotFoundError:
        raise missing_extra("Exporting", "host") from None


def _export(options: argparse.Namespace) -> None:
    from cellpulse.inference.bundle import (
        FORMAT_VERSION,
        MANIFEST_FILE,
        NETWORK_FILE,
        Manifest,
        locate,
    )
    from cellpulse.stored import read_document
    from cellpulse_export import exporting
    from cellpulse_export.parity import describe
    from cellpulse_host.pulse.examples import example_inputs

    def manifest_in(folder: Path) -> Manifest:
        remedy = "Give pulse, capacity, life, or a folder written by `cellpulse train`."
        return read_document(folder / MANIFEST_FILE, Manifest, FORMAT_VERSION, remedy)

    folder, output = locate(options.bundle), options.output
    manifest, request = (
        manifest_in(folder),
        exporting.Request(options.to, options.precision, options.max_flash),
    )
    is_export = (output / exporting.PARITY_FILE).exists() and not output.samefile(folder)
    if (output / MANIFEST_FILE).exists() and not is_export:
        raise CellpulseError(f"{output} holds a trained model. Give -o another folder.")
    if (folder / NETWORK_FILE).exists():
        examples = example_inputs(folder, manifest, 2 * exporting.PROBES)
        exports = [
            exporting.export_network(folder, manifest, request, examples[::2], examples[1::2])
        ]
    else:
        exports = [exporting.export_forest(folder, manifest, request)]
        for part in sorted(path.parent for path in folder.glob(f"*/{MANIFEST_FILE}")):
            if manifest.kind == "capacity":
                exports.append(exporting.export_forest(part, manifest_in(part), request, part.name))
    exporting.write_exports(exports, output)
    print(
        *(line for each in exports for line in describe(each.parity)), f"Wrote {output}.", sep="\n"
    )
