"""Runs one ONNX network in TensorRT 8.2 or 10. A script for Python 3.6, needing nothing else.

Arguments: the network's file, and the start of its cached engine's name. It writes the size of an
answer as four bytes, and then answers each input; both are raw float32.
"""

import ctypes
import ctypes.util
import importlib
import os
import sys
from typing import Any

_TO_DEVICE, _TO_HOST = 1, 2  # cudaMemcpyKind
_WORKSPACE_BYTES = 64 << 20


def build(trt: Any, logger: Any, onnx_path: str) -> bytes:
    builder, old = trt.Builder(logger), not hasattr(trt, "MemoryPoolType")
    explicit = trt.__version__.startswith("8.")  # later releases know no other batch
    network = builder.create_network(
        1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) if explicit else 0
    )
    parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
    with open(onnx_path, "rb") as file:
        if not parser.parse(file.read()):
            sys.exit(f"it refuses the network: {parser.get_error(0)}")
    if old:
        config.max_workspace_size = _WORKSPACE_BYTES
    else:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if hasattr(trt.BuilderFlag, "FP16") and builder.platform_has_fast_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    plan = builder.build_serialized_network(network, config)
    return bytes(plan) if plan is not None else sys.exit("it cannot build an engine")


def load(trt: Any, runtime: Any, logger: Any, onnx_path: str, stem: str) -> Any:
    """An engine of another GPU, or a damaged one, does not load, and is built anew."""
    path = f"{stem}-{trt.__version__}.engine"
    if os.path.exists(path):
        with open(path, "rb") as file:
            engine = runtime.deserialize_cuda_engine(file.read())
        if engine is not None:
            return engine
    plan = build(trt, logger, onnx_path)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.{os.getpid()}", "wb") as draft:
            draft.write(plan)
        os.replace(draft.name, path)
    except OSError:
        pass  # with no writable cache, it is built at each start
    return runtime.deserialize_cuda_engine(plan) or sys.exit("it cannot load its own engine")


def main(onnx_path: str, stem: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # TensorRT prints its own messages
    del sys.path[0]  # this folder's modules must not hide the system's
    try:
        trt = importlib.import_module("tensorrt")
    except ImportError as error:
        sys.exit(f"{sys.executable} cannot import it ({error}); see docs/jetson.md")
    if tuple(map(int, trt.__version__.split(".")[:2])) < (8, 2):
        sys.exit(f"it is version {trt.__version__}, and 8.2 is needed (JetPack 4.6.1 or later)")
    cuda = ctypes.CDLL(ctypes.util.find_library("cudart") or "/usr/local/cuda/lib64/libcudart.so")
    logger = trt.Logger(trt.Logger.ERROR)
    runtime = trt.Runtime(logger)
    engine = load(trt, runtime, logger, onnx_path, stem)
    context = engine.create_execution_context()
    if hasattr(engine, "num_io_tensors"):
        names = [engine.get_tensor_name(k) for k in range(engine.num_io_tensors)]
        shapes = [engine.get_tensor_shape(name) for name in names]
    else:
        names = [engine.get_binding_name(k) for k in range(engine.num_bindings)]
        shapes = [engine.get_binding_shape(k) for k in range(engine.num_bindings)]
    sizes = {names[k]: ctypes.c_size_t(4 * trt.volume(shape)) for k, shape in enumerate(shapes)}
    places = {name: ctypes.c_void_p() for name in names}

    def call(function: Any, *arguments: Any) -> None:
        status = function(*arguments)
        if status:
            sys.exit(f"CUDA error {status}")

    for name in names:
        call(cuda.cudaMalloc, ctypes.byref(places[name]), sizes[name])
    answer, reply = (
        ctypes.create_string_buffer(sizes["y"].value),
        sizes["y"].value.to_bytes(4, "little"),
    )
    while True:
        answers.write(reply)
        answers.flush()
        given = sys.stdin.buffer.read(sizes["x"].value)
        if len(given) < sizes["x"].value:
            return
        call(cuda.cudaMemcpy, places["x"], given, sizes["x"], _TO_DEVICE)
        if not context.execute_v2([places[name].value for name in names]):
            sys.exit("its engine did not run")
        call(cuda.cudaMemcpy, answer, places["y"], sizes["y"], _TO_HOST)
        reply = answer.raw


if __name__ == "__main__":
    main(*sys.argv[1:])
