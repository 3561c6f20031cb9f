"""A TFLite file under construction, and turning its floats into integers."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from cellpulse_export.chain import Array, Weights

_OPTIONS = {
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
    "CONV_2D": "Conv2DOptions",
}
_MOVERS = ("RESHAPE", "SLICE", "PAD", "TRANSPOSE")  # their output has their input's scale
_SATURATION = {"TANH": 3.2, "LOGISTIC": 6.3}  # beyond which an int8 output no longer changes


def _new(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


class Graph:
    """Tensors are numbers. The first is the input."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self.outputs: list[int] = []
        self._tensors: list[Any] = []
        self._data: dict[int, Array] = {}
        self._weight_scales: dict[int, Array] = {}
        self._steps: list[tuple[str, tuple[int, ...], int, dict[str, Any]]] = []
        self._tensor(input_shape)

    def _tensor(self, shape: tuple[int, ...]) -> int:
        self._tensors.append(_new("Tensor", name=f"t{len(self._tensors)}", shape=list(shape)))
        return len(self._tensors) - 1

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self._tensors[tensor].shape)

    def constant(self, values: Any) -> int:
        """A list is of whole numbers, such as a shape."""
        array = np.array(values, np.int32 if isinstance(values, list) else np.float32, order="C")
        for tensor, data in self._data.items():
            if data.dtype == array.dtype == np.int32 and np.array_equal(data, array):
                return tensor
        self._data[tensor := self._tensor(array.shape)] = array
        return tensor

    def weights(self, weights: Weights) -> int:
        """Of [outputs, 1, steps, inputs]."""
        values, scales = weights
        if scales is not None:
            values = values * scales[:, None, None, None]
        tensor = self.constant(values)
        self._weight_scales[tensor] = (
            abs(values).max((1, 2, 3)) / 127 + 1e-12 if scales is None else scales
        )
        return tensor

    def apply(
        self, name: str, *inputs: int, shape: tuple[int, ...] | None = None, **options: Any
    ) -> int:
        output = self._tensor(shape or self.shape(inputs[0]))
        self._steps.append((name, inputs, output, options))
        return output

    def to_integers(self, examples: Array, bits: int) -> None:
        """Weights in int8, and activations in `bits`, over the ranges that the examples reach."""
        ranges, kind = self._ranges(examples), {8: np.int8, 16: np.int16}[bits]

        def set_scale(tensor: int, scale: Any, zero: int, dtype: Any) -> None:
            scales = np.atleast_1d(scale).astype(float)
            described = self._tensors[tensor]
            described.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
            described.quantization = _new(
                "QuantizationParameters", scale=scales.tolist(), zeroPoint=[zero] * scales.size
            )
            if tensor in self._data:
                data, limits = self._data[tensor], np.iinfo(dtype)
                codes = (data / scales.reshape(-1, *[1] * (data.ndim - 1)) + zero).round()
                self._data[tensor] = codes.clip(limits.min + (zero == 0), limits.max).astype(dtype)

        def cover(tensor: int) -> None:
            low, high = min(ranges[tensor][0], 0), max(ranges[tensor][1], 1e-6)
            if bits == 16:  # symmetric, with room to spare
                set_scale(tensor, 2 ** np.ceil(np.log2(1.2 * max(-low, high))) / 2**15, 0, kind)
                return
            limit = min(
                (_SATURATION.get(n, np.inf) for n, x, *_ in self._steps if tensor in x),
                default=np.inf,
            )
            low, high = max(low, -limit), min(high, limit)
            set_scale(tensor, (high - low) / 255, round(-128 - 255 * low / (high - low)), kind)

        cover(0)
        for name, inputs, output, _ in self._steps:
            for tensor in inputs[: 1 if name in (*_MOVERS, "CONV_2D") else 2]:
                if self._tensors[tensor].quantization is None:  # a constant
                    cover(tensor)
            first = self._tensors[inputs[0]].quantization
            if name == "CONV_2D":
                scales = self._weight_scales[inputs[1]]
                if self._tensors[inputs[1]].quantization is None:  # the GRU's steps share theirs
                    set_scale(inputs[1], scales, 0, np.int8)
                set_scale(
                    inputs[2], first.scale[0] * scales, 0, np.int32 if bits == 8 else np.int64
                )
            if name in _MOVERS:
                set_scale(output, first.scale, first.zeroPoint[0], kind)
            elif name == "LOGISTIC" and bits == 8:
                set_scale(output, 1 / 256, -128, kind)
            elif name in _SATURATION:
                set_scale(output, 2.0 ** (1 - bits), 0, kind)
            else:
                cover(output)

    def _ranges(self, examples: Array) -> dict[int, tuple[float, float]]:
        run = Interpreter(
            model_content=self.to_bytes(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        run.allocate_tensors()
        seen = {
            t: [] if t not in self._data else [self._data[t]] for t in range(len(self._tensors))
        }
        for example in examples:
            run.set_tensor(0, example[None])
            run.invoke()
            for tensor in seen.keys() - self._data.keys():
                seen[tensor].append(run.get_tensor(tensor))
        return {tensor: (float(np.min(each)), float(np.max(each))) for tensor, each in seen.items()}

    def to_bytes(self) -> bytes:
        names = list(dict.fromkeys(name for name, *_ in self._steps))
        buffers, operators = [_new("Buffer")], []
        for tensor, data in self._data.items():
            self._tensors[tensor].buffer = len(buffers)
            self._tensors[tensor].type = getattr(schema.TensorType, data.dtype.name.upper())
            buffers.append(_Aligned(data.tobytes()))
        for name, inputs, output, options in self._steps:
            operator = _new(
                "Operator", opcodeIndex=names.index(name), inputs=list(inputs), outputs=[output]
            )
            if name in _OPTIONS:
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, _OPTIONS[name])
                operator.builtinOptions = _new(_OPTIONS[name], potScaleInt16=False, **options)
            operators.append(operator)
        codes = [getattr(schema.BuiltinOperator, name) for name in names]
        main = _new(
            "SubGraph", tensors=self._tensors, inputs=[0], outputs=self.outputs, operators=operators
        )
        model = _new(
            "Model",
            version=3,
            operatorCodes=[
                _new("OperatorCode", builtinCode=c, deprecatedBuiltinCode=c) for c in codes
            ],
            subgraphs=[main],
            buffers=buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class _Aligned:
    """A buffer on the 16-byte boundary that the schema asks for, and its generated code forgets."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, len(self._data))
        vector = builder.CreateByteVector(self._data)
        schema.BufferStart(builder)
        schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)
