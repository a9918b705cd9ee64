"""Turns a captured TinyJit of tinygrad 0.14 into a recording."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hcq import _native
from hcq._ir3 import is_image, repack
from hcq.errors import InvalidError, UnsupportedError
from hcq.model import Inputs, StrPath

DTYPES = {"f": "float32", "e": "float16", "?": "bool", "B": "uint8", "b": "int8", "i": "int32", "q": "int64"}
ACCESS = {(True, False): "read", (False, True): "write", (True, True): "read_write", (False, False): "read"}


@dataclass(eq=False)
class Memory:
    """An input, or one of tinygrad's allocations, and what the calls do with it."""

    buffer: Any
    written: set[tuple[int, int]] = field(default_factory=set)
    read_first: bool = False
    span: _native.Span | None = None

    def has_written(self, start: int, end: int) -> bool:
        for low, high in sorted(self.written):
            start = max(start, high) if low <= start else start
        return start >= end


@dataclass
class Range:
    memory: Memory
    offset: int
    size: int

    def span(self) -> _native.Span:
        assert self.memory.span is not None
        return self.memory.span.view(self.offset, self.size)


@dataclass
class Use:
    range: Range
    reads: bool
    writes: bool


def capture(
    jit: Any,
    path: StrPath,
    *,
    states: Mapping[str, Any] | None = None,
    variables: Mapping[str, int] | None = None,
    sample: Inputs | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Saves a TinyJit that has been called twice, on an Adreno or a Radeon, as an `.hcq` file.

    Inputs have their keywords for names, or else `input0` and so on. Outputs have their keys, or else `output`, or
    `output0` and so on. An input that it assigns to becomes a state that starts at zero. So does any other tensor that
    it updates, with its present value: `states` names those, or else they are `state0` and so on. `variables` fixes
    symbolic values. With `sample`, the JIT runs once more, on those inputs, and the file keeps what it gave.
    """
    if getattr(jit, "captured", None) is None:
        raise InvalidError("the JIT has captured nothing yet: call it twice first")
    recorder = Recorder(jit.captured, variables or {})
    recorder.declare(states or {})
    recorder.record()
    reference = None if sample is None else recorder.reference(jit, sample)
    recorder.builder.save(path, recorder.metadata | dict(metadata or {}), reference)


def flatten(linear: Any) -> Iterator[Any]:
    for call in linear.src:
        if call.src[0].op.name == "CUSTOM_FUNCTION" and call.src[0].arg == "graph":
            yield from flatten(call.src[0].src[0])
        else:
            yield call


def named_outputs(result: Any) -> dict[str, Any]:
    if isinstance(result, Mapping):
        return {str(name): tensor for name, tensor in result.items()}
    if isinstance(result, list | tuple):
        return {f"output{number}": tensor for number, tensor in enumerate(result)}
    return {} if result is None else {"output": result}


def port(name: str, dtype: Any, shape: Any) -> tuple[str, str, list[int]]:
    if dtype.fmt not in DTYPES or not all(isinstance(length, int) for length in shape):
        raise UnsupportedError(f"{name!r} is {dtype} of the shape {shape}, which a recording cannot have")
    return name, DTYPES[dtype.fmt], list(shape)


def contents(buffer: Any) -> bytes:
    return bytes(buffer.ensure_allocated().as_memoryview())


class Recorder:
    def __init__(self, captured: Any, variables: Mapping[str, int]) -> None:
        self.captured, self.variables = captured, dict(variables)
        self.names = [name if isinstance(name, str) else f"input{name}" for name in captured.expected_names]
        self.inputs = [Memory(None) for _ in captured.expected_input_info]
        if len(self.names) != len(self.inputs):
            raise UnsupportedError("the JIT takes tensors inside a list or a dict; pass each as an argument")
        self.allocations: dict[int, Memory] = {}
        self.states: dict[str, Memory] = {}
        self.metadata: dict[str, str] = {}
        self.sizes: dict[int, int] = {}
        self.calls = [(call.src[0], self.uses(call)) for call in flatten(captured.linear)]
        targets = {code.arg.target.arch.split(",")[0] for code, _ in self.calls if code.op.name == "PROGRAM"}
        if len(targets) != 1:
            raise UnsupportedError(f"the JIT has kernels for {sorted(targets)}, and not for one GPU")
        self.target = targets.pop()
        self.builder = _native.Builder(self.target)

    def locate(self, argument: Any) -> Range:
        base, offset = argument.contiguous_view() or (argument, 0)
        if base.op.name == "PARAM":
            self.sizes[base.arg.slot] = base.numel()
            size = argument.numel() * argument.dtype.itemsize
            return Range(self.inputs[base.arg.slot], offset * base.dtype.itemsize, size)
        buffer = argument.buffer
        return Range(self.allocations.setdefault(id(buffer.base), Memory(buffer.base)), buffer.offset, buffer.nbytes)

    def uses(self, call: Any) -> list[Use]:
        code, arguments = call.src[0], [source for source in call.src[1:] if source.op.name != "BIND"]
        if code.op.name == "COPY":
            uses = [Use(self.locate(arguments[0]), False, True), Use(self.locate(arguments[1]), True, False)]
        elif code.op.name == "PROGRAM":
            info = code.arg
            uses = [Use(self.locate(arguments[slot]), slot in info.ins, slot in info.outs) for slot in info.globals]
        else:
            raise UnsupportedError(f"the JIT has a call of the kind {code.op.name}")
        for use in uses:
            memory, bounds = use.range.memory, (use.range.offset, use.range.offset + use.range.size)
            memory.read_first |= use.reads and not memory.has_written(*bounds)
        for use in uses:
            if use.writes:
                use.range.memory.written.add((use.range.offset, use.range.offset + use.range.size))
        return uses

    def declare(self, states: Mapping[str, Any]) -> None:
        for slot, (name, memory) in enumerate(zip(self.names, self.inputs, strict=True)):
            view, _, dtype, _ = self.captured.expected_input_info[slot]
            described = port(name, dtype, view._shape or (self.sizes.get(slot, 0),))
            memory.span = self.builder.state(*described, None) if memory.written else self.builder.input(*described)
        for name, tensor in states.items():
            memory = self.locate(tensor.uop).memory
            memory.span = self.builder.state(*port(name, tensor.dtype, tensor.shape), contents(memory.buffer))
            self.states[name] = memory
        for memory in self.allocations.values():
            memory.span = memory.span or self.allocate(memory)

    def allocate(self, memory: Memory) -> _native.Span:
        buffer = memory.buffer
        if not memory.written:
            return self.builder.constant(contents(buffer))
        if memory.read_first and buffer.dtype.fmt in DTYPES:
            self.states[name := f"state{len(self.states)}"] = memory
            return self.builder.state(*port(name, buffer.dtype, (buffer.size,)), contents(buffer))
        # A kernel may write only a part of its argument, so only the memory planner's arenas are known to be scratch.
        is_arena = buffer.dtype.fmt == "b" and not memory.read_first
        return self.builder.scratch(buffer.nbytes) if is_arena else self.builder.kept(contents(buffer))

    def record(self) -> None:
        for code, uses in self.calls:
            if code.op.name == "COPY":
                self.builder.copy(uses[0].range.span(), uses[1].range.span())
            else:
                self.launch(code, uses)
        for name, tensor in named_outputs(self.captured.ret).items():
            if tensor.uop.contiguous_view() is None:
                raise UnsupportedError(
                    f"the output {name!r} has no memory of its own; return it `.contiguous().realize()`"
                )
            source = self.locate(tensor.uop)
            source.memory.span = source.memory.span or self.allocate(source.memory)
            self.builder.copy(self.builder.output(*port(name, tensor.dtype, tensor.shape)), source.span())

    def launch(self, code: Any, uses: list[Use]) -> None:
        info, program = code.arg, code.to_elf()
        if missing := [variable.expr for variable in info.vars if variable.expr not in self.variables]:
            raise InvalidError(f"the JIT has the variables {missing}; give their values in `variables`")
        values = [self.variables[variable.expr] % 2**32 for variable in info.vars]
        params: list[object] = []
        arguments: list[_native.Span | int] = []
        for _, slot, dtype, shape in program.signature:
            if slot >= len(uses):
                params.append("scalar")
                arguments.append(values[slot - len(uses)])
                continue
            access = ACCESS[uses[slot].reads, uses[slot].writes]
            layout = is_image(shape) and {
                "format": f"rgba{dtype.itemsize * 8}_float",
                "width": shape[1],
                "height": shape[0],
                "pitch": shape[1] * 4 * dtype.itemsize,
            }
            params.append({"image": {"access": access, "layout": layout}} if layout else {"buffer": access})
            arguments.append(uses[slot].range.span())
            if dtype.fmt == "e":
                self.metadata["hcq.half_precision"] = ""
        is_mesa = self.target == "a630" and program.target.renderer == "IR3"
        groups, workgroup = ([*(sizes or ()), 1, 1, 1][:3] for sizes in info.launch_dims(self.variables))
        binary = repack(program, len(uses)) if is_mesa else program.lib
        self.builder.launch(program.name, binary, json.dumps(params), (groups, workgroup), arguments)

    def reference(self, jit: Any, sample: Inputs) -> tuple[dict[str, bytes], dict[str, bytes]]:
        from tinygrad.tensor import Tensor

        if set(sample) != set(self.names) or self.variables:
            raise InvalidError(f"a sample has exactly the inputs {self.names}, and needs a JIT with no variables")
        arrays = {name: np.array(sample[name], order="C") for name in self.names}
        before = {name: array.tobytes() for name, array in arrays.items()}
        before |= {name: contents(memory.buffer) for name, memory in self.states.items()}
        places = zip(self.captured.expected_names, arrays.values(), self.captured.expected_input_info, strict=True)
        tensors = {key: Tensor(array, device=info[3]).realize() for key, array, info in places}
        keywords = {key: tensor for key, tensor in tensors.items() if isinstance(key, str)}
        positions = range(1 + max((key for key in tensors if isinstance(key, int)), default=-1))
        outputs = named_outputs(jit(*map(tensors.get, positions), **keywords))
        after = {name: tensor.numpy().tobytes() for name, tensor in outputs.items()}
        return before, after | {name: contents(memory.buffer) for name, memory in self.states.items()}
