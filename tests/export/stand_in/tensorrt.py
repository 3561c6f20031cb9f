"""A stand-in for TensorRT and the CUDA runtime, from NVIDIA's documented API, for Python 3.6.

It has only the names of the release in STAND_IN_VERSION, so a call of the other's fails. Its
"engine" is the ONNX file, which it runs in onnxruntime under the Python in STAND_IN_PYTHON.
"""

import ctypes
import enum
import functools
import operator
import os
import subprocess
import sys
import tempfile
import time

__version__ = os.environ["STAND_IN_VERSION"]
_NEW = __version__.startswith("10.")
_FAULT = os.environ.get("STAND_IN_FAULT")
_SHAPES = {"y": (1, 5), "x": (1, 4, 32)}  # the API does not promise that inputs come first
_SERVER = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
while x := sys.stdin.buffer.read(512):
    [y] = session.run(None, {"x": numpy.frombuffer(x, "f4").reshape(1, 4, 32)})
    sys.stdout.buffer.write(y.tobytes())
    sys.stdout.flush()
"""
_memory = {}
assert sys.version_info[:2] == (3, 6)


class _Cuda:
    def cudaMalloc(self, place, size):
        place._obj.value = 0x7F0000000000 + len(_memory) * 4096
        _memory[place._obj.value] = bytes(size.value)
        return 0

    def cudaMemcpy(self, to, source, size, kind):
        if kind == 1:
            _memory[to.value] = source[: size.value]
        else:
            ctypes.memmove(to, _memory[source.value], size.value)
        return 0


ctypes.CDLL = lambda name: _Cuda() if "libcudart.so" in name else None
NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"EXPLICIT_BATCH": 0})
BuilderFlag = enum.Enum("BuilderFlag", "FP16 INT8")
if _NEW:
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")


def volume(shape):
    return functools.reduce(operator.mul, shape)


class Logger:
    ERROR = 1

    def __init__(self, severity):
        print("TensorRT prints to standard output too", flush=True)


class _Config:
    __slots__ = ["flag", "limit" if _NEW else "max_workspace_size"]

    def set_flag(self, flag):
        self.flag = flag

    if _NEW:

        def set_memory_pool_limit(self, pool, size):
            self.limit = size


class Builder:
    platform_has_fast_fp16 = True

    def __init__(self, logger):
        self.create_builder_config = _Config

    def create_network(self, flags):
        assert _NEW or flags == 1, "8.2 parses ONNX only with an explicit batch"
        return bytearray()

    def build_serialized_network(self, network, config):
        assert config.flag is BuilderFlag.FP16 and _FAULT != "cached"
        return memoryview(__version__.encode() + network)


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network += model
        return _FAULT != "unparsed"

    def get_error(self, index):
        return "no importer for this operator"


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        return _Engine(plan[len(__version__) :]) if plan.startswith(__version__.encode()) else None


class _Engine:
    if _NEW:
        num_io_tensors = 2
        get_tensor_name, get_tensor_shape = list(_SHAPES).__getitem__, _SHAPES.__getitem__
    else:
        num_bindings = 2
        get_binding_name = list(_SHAPES).__getitem__
        get_binding_shape = list(_SHAPES.values()).__getitem__

    def __init__(self, model):
        self._file, self._runs = tempfile.NamedTemporaryFile(buffering=0), 0
        self._file.write(model)
        command = [os.environ["STAND_IN_PYTHON"], "-I", "-c", _SERVER, self._file.name]
        self._server = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._run(bytes(512))  # so that it has started

    def _run(self, x):
        self._server.stdin.write(x)
        return self._server.stdout.read(20)

    def create_execution_context(self):
        return self

    def execute_v2(self, bindings):
        self._runs += 1
        if self._runs > 4 and _FAULT == "hangs":
            time.sleep(60)
        _memory[bindings[0]] = bytes(20) if _FAULT == "wrong" else self._run(_memory[bindings[1]])
        return not (self._runs > 4 and _FAULT == "dies")
