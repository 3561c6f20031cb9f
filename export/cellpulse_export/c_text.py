"""C99 as an Arduino library: the parts that every model shares, and running it on this machine."""

import ctypes
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import jinja2
import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse_export.chain import Array

_FOLDER = Path(__file__).with_name("c_library")
Files = dict[str, bytes]


def literal(value: float) -> str:
    """The shortest text that is exactly this float32."""
    return np.format_float_scientific(np.float32(value), trim="0") + "f"


def _listed(values: Array) -> str:
    words = [*map(literal if values.dtype.kind == "f" else str, values.reshape(-1))] or ["0"]
    return ",\n".join(",".join(words[k : k + 16]) for k in range(0, len(words), 16))


def _remark(text: str) -> str:
    """A user's column name, with nothing that could end a comment."""
    return re.sub(r"[^\w .,:;()%+=-]", "_", text, flags=re.ASCII)


def render(template: str, **values: object) -> bytes:
    loader = jinja2.FileSystemLoader(_FOLDER)
    texts = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    texts.filters.update(literal=literal, listed=_listed, remark=_remark)
    return texts.get_template(template).render(values).encode()


def library(name: str, kind: str, **values: object) -> Files:
    """One model's source and example, from the templates of its `kind`, and the simulator."""
    values["name"] = name
    shared = ("cellpulse_flash.h", "cellpulse_gl.h", "cellpulse_gl.c")
    return {
        f"src/{name}.h": render(f"{kind}.h.in", **values),
        f"src/{name}.c": render(f"{kind}.c.in", **values),
        f"examples/{name}/{name}.ino": render(f"{kind}.ino.in", **values),
        "library.properties": render("library.properties.in", **values),
    } | {f"src/{each}": (_FOLDER / each).read_bytes() for each in shared}


def compiled(files: Files, name: str) -> ctypes.CDLL | None:
    """None if this machine has no C compiler."""
    if (compiler := shutil.which("cc")) is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        for path, content in files.items():
            Path(scratch, Path(path).name).write_bytes(content)
        speed = "-O0" if len(files[f"src/{name}.c"]) > 1_000_000 else "-O2"
        command = [
            compiler,
            "-std=c99",
            speed,
            "-shared",
            "-fPIC",
            f"{name}.c",
            "cellpulse_gl.c",
            "-lm",
            "-o",
            "m.so",
        ]
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if result.returncode:
            raise CellpulseError(f"{compiler} fails on the export: {result.stderr[:300]}")
        return ctypes.CDLL(str(Path(scratch, "m.so")))


def predictor(code: ctypes.CDLL, name: str, outputs: int) -> Callable[[Array], Array]:
    function = code[f"{name}_predict"]
    function.argtypes = [np.ctypeslib.ndpointer(np.float32, flags="C")] * 2

    def predict(x: Array) -> Array:
        function(x, y := np.empty(outputs, np.float32))
        return y

    return predict
