"""What a compute shader expects, found from its SPIR-V alone. Debug names are never needed."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

from kpcore.errors import ShaderError
from kpcore.vk.image import Format
from kpcore.vk.spirv import Decoration, Module, Op, Words, damaged, string

_COMPUTE_MODEL, _LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 5, 17, 38, 25
_UNIFORM, _WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER = 2, 4, 9, 12
_MOST_NUMBERS = 4096
"""No device has room for more push constants."""
_FORMATS = {
    1: (4, 32, "SFLOAT"), 2: (4, 16, "SFLOAT"), 3: (1, 32, "SFLOAT"), 4: (4, 8, "UNORM"),
    5: (4, 8, "SNORM"), 6: (2, 32, "SFLOAT"), 7: (2, 16, "SFLOAT"), 9: (1, 16, "SFLOAT"),
    10: (4, 16, "UNORM"), 12: (2, 16, "UNORM"), 13: (2, 8, "UNORM"), 14: (1, 16, "UNORM"),
    15: (1, 8, "UNORM"), 16: (4, 16, "SNORM"), 17: (2, 16, "SNORM"), 18: (2, 8, "SNORM"),
    19: (1, 16, "SNORM"), 20: (1, 8, "SNORM"), 21: (4, 32, "SINT"), 22: (4, 16, "SINT"),
    23: (4, 8, "SINT"), 24: (1, 32, "SINT"), 25: (2, 32, "SINT"), 26: (2, 16, "SINT"),
    27: (2, 8, "SINT"), 28: (1, 16, "SINT"), 29: (1, 8, "SINT"), 30: (4, 32, "UINT"),
    31: (4, 16, "UINT"), 32: (4, 8, "UINT"), 33: (1, 32, "UINT"), 35: (2, 32, "UINT"),
    36: (2, 16, "UINT"), 37: (2, 8, "UINT"), 38: (1, 16, "UINT"), 39: (1, 8, "UINT"),
}  # fmt: skip
# Where the pointers are among an instruction's operands.
_THIRD = slice(2, 3)
_DERIVING = {
    **dict.fromkeys((60, 65, 66, 67, 70, 83), _THIRD),  # Texel pointers, access chains, copies
    169: slice(3, 5),  # Select
    245: slice(2, None, 2),  # Phi
}
_READING = dict.fromkeys((Op.LOAD, 68, 98, 104, 227), _THIRD)  # And lengths, texels, sizes
_WRITING = {
    **dict.fromkeys((62, 63), slice(0, 2)),  # Store, CopyMemory
    **dict.fromkeys((*range(229, 243), 5614, 5615, 6035), _THIRD),  # Atomics
    228: slice(0, 1),  # AtomicStore
    Op.FUNCTION_CALL: slice(3, None),
}


@dataclass(frozen=True)
class Slot:
    """A descriptor that the shader declares."""

    descriptor_set: int
    binding: int
    kind: str
    """"buffer", "image", or words for something that kpcore cannot bind."""
    used: bool
    written: bool
    scalars: frozenset[str]
    """The numpy names of the numbers in it."""
    stride: int | None = None
    """The size of an element, if the buffer is one array."""
    texel: Format | None = None


@dataclass(frozen=True)
class PushBlock:
    size: int
    used: bool
    scalars: frozenset[str]
    numbers: tuple[tuple[int, str], ...]
    """The offset and the numpy type of each number, but for those in matrices."""


@dataclass(frozen=True)
class Shader:
    version: tuple[int, int]
    entry: str
    capabilities: frozenset[int]
    extensions: frozenset[str]
    slots: tuple[Slot, ...]
    push: PushBlock | None
    constants: tuple[tuple[int, str], ...]
    """The id and the numpy type of each specialisation constant."""
    local_size: tuple[int, ...]
    shared_bytes: int
    """A lower bound: the driver may add padding."""


@functools.lru_cache(maxsize=256)
def reflect(spirv: bytes, constants: tuple[bytes, ...] = ()) -> Shader:
    try:
        return _Reflection(Module(spirv, constants)).shader()
    except ShaderError:
        raise
    except (LookupError, ValueError, TypeError, RecursionError) as error:
        raise damaged("an instruction lacks operands or names an id that is missing") from error


class _Reflection:
    def __init__(self, module: Module) -> None:
        self.module = module
        # Types nest, so a few dozen can describe more members than could ever be visited.
        self._scalars = functools.cache(self._find_scalars)
        self._numbers = functools.cache(self._find_numbers)
        self._sizes: dict[tuple[object, ...], int] = {}
        self.variables = {
            result: (storage, module.types[pointer][1][1])
            for pointer, result, storage, *_ in module.declarations[Op.VARIABLE]
        }
        entries = {
            string(operands[2:]): operands[1]
            for operands in module.declarations[Op.ENTRY_POINT]
            if operands[0] == _COMPUTE_MODEL
        }
        if "main" not in entries and len(entries) != 1:
            raise ShaderError(
                f"The SPIR-V has {len(entries)} compute entry points and none named main. "
                "Compile one compute shader."
            )
        self.entry = "main" if "main" in entries else next(iter(entries))
        self.function = entries[self.entry]
        self.used, self.written = self._trace()

    def shader(self) -> Shader:
        module, push, shared, slots = self.module, None, 0, []
        for variable, (storage, kind) in self.variables.items():
            used = variable in self.used
            if Decoration.BINDING in module.decorations[variable]:
                slots.append(self._slot(variable, storage, kind))
            elif storage == _PUSH_CONSTANT and (used or push is None):
                push = PushBlock(self._size(kind), used, self._scalars(kind), self._numbers(kind))
            elif storage == _WORKGROUP and used:
                shared += self._size(kind)
        constants = [
            (module.decorations[result][Decoration.SPEC_ID], min(self._scalars(kind)))
            for op in (Op.SPEC_TRUE, Op.SPEC_FALSE, Op.SPEC_CONSTANT)
            for kind, result, *_ in module.declarations[op]
            if Decoration.SPEC_ID in module.decorations[result]
        ]
        return Shader(
            version=module.version,
            entry=self.entry,
            capabilities=frozenset(item[0] for item in module.declarations[Op.CAPABILITY]),
            extensions=frozenset(map(string, module.declarations[Op.EXTENSION])),
            slots=tuple(slots),
            push=push,
            constants=tuple(constants),
            local_size=self._local_size(),
            shared_bytes=shared,
        )

    def _code(self) -> list[tuple[int, Words]]:
        """The instructions that the entry point can reach."""
        reached, code = [self.function], []
        for function in reached:
            for op, operands in self.module.functions[function]:
                code.append((op, operands))
                if op == Op.FUNCTION_CALL and operands[2] not in reached:
                    reached.append(operands[2])
        return code

    def _trace(self) -> tuple[set[int], set[int]]:
        """Find the variables that the code uses, and those that it may change.

        Few shaders say `readonly`, so this follows pointers. Any doubt counts as a write,
        which costs at most a barrier.
        """
        code, types = self._code(), self.module.types
        origins = {variable: {variable} for variable in self.variables}

        def sources(operands: Words) -> set[int]:
            return {variable for word in operands for variable in origins.get(word, ())}

        for op, operands in code:
            loads_image = op == Op.LOAD and types.get(operands[0], (0,))[0] == Op.TYPE_IMAGE
            if loads_image or op in _DERIVING:
                origins[operands[1]] = sources(operands[_DERIVING.get(op, _THIRD)])
        used, written = set(), set()
        for op, operands in code:
            if place := _DERIVING.get(op) or _READING.get(op) or _WRITING.get(op):
                used |= sources(operands[place])
            if op == 245:  # A phi can name a pointer that is derived further on.
                written |= sources(operands[2::2])
            elif op not in _DERIVING and op not in _READING and op != Op.LINE:
                written |= sources(operands)
        return used, written

    def _slot(self, variable: int, storage: int, kind: int) -> Slot:
        module = self.module
        op, operands = module.types[kind]
        stride = texel = None
        old_style = storage == _UNIFORM and Decoration.BUFFER_BLOCK in module.decorations[kind]
        if op in (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY):
            what = "an array of descriptors"
        elif storage == _STORAGE_BUFFER or old_style:
            what = "buffer"
            if len(operands) == 1:
                stride = module.decorations[operands[0]].get(Decoration.ARRAY_STRIDE)
        elif storage == _UNIFORM:
            what = "a uniform block"
        elif op != Op.TYPE_IMAGE or operands[5] != 2:
            what = "a sampler or a texture"
        elif operands[1] != 1 or operands[3] or operands[4]:
            what = "an image that is not a plain 2D one"
        elif operands[6] and operands[6] not in _FORMATS:
            what = "an image in a packed or 64-bit format"
        else:
            what, texel = "image", Format(*_FORMATS[operands[6]]) if operands[6] else None
        decorations = module.decorations[variable]
        return Slot(
            descriptor_set=decorations.get(Decoration.DESCRIPTOR_SET, 0),
            binding=decorations[Decoration.BINDING],
            kind=what,
            used=variable in self.used,
            written=variable in self.written,
            scalars=self._scalars(kind),
            stride=stride,
            texel=texel,
        )

    def _local_size(self) -> tuple[int, ...]:
        module = self.module
        ids = next(
            (
                parts
                for result, parts in module.composites.items()
                if module.decorations[result].get(Decoration.BUILT_IN) == _WORKGROUP_SIZE
            ),
            None,
        )
        modes = {
            operands[1]: operands[2:]
            for op in (Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID)
            for operands in module.declarations[op]
            if operands[0] == self.function
        }
        ids = ids or modes.get(_LOCAL_SIZE_ID)
        x, y, z = (module.values.get(part, 1) for part in ids) if ids else modes[_LOCAL_SIZE]
        return x, y, z

    def _find_scalars(self, kind: int) -> frozenset[str]:
        op, operands = self.module.types.get(kind, (0, ()))
        if op == Op.TYPE_BOOL:
            return frozenset({"bool"})
        if op == Op.TYPE_INT:
            return frozenset({f"{'int' if operands[1] else 'uint'}{operands[0]}"})
        if op == Op.TYPE_FLOAT:
            return frozenset({f"float{operands[0]}"})
        if Op.TYPE_VECTOR <= op <= Op.TYPE_STRUCT:
            parts = operands if op == Op.TYPE_STRUCT else operands[:1]
            return frozenset().union(*map(self._scalars, parts))
        return frozenset()

    def _find_numbers(self, kind: int) -> tuple[tuple[int, str], ...]:
        module = self.module
        op, operands = module.types.get(kind, (0, ()))
        if op in (Op.TYPE_INT, Op.TYPE_FLOAT):
            return ((0, min(self._scalars(kind))),)
        parts: list[tuple[int, int]] = []
        if op == Op.TYPE_STRUCT:
            parts = [
                (module.member_decorations[kind, index].get(Decoration.OFFSET, 0), member)
                for index, member in enumerate(operands)
            ]
        elif op in (Op.TYPE_VECTOR, Op.TYPE_ARRAY):
            count = operands[1] if op == Op.TYPE_VECTOR else module.values.get(operands[1], 1)
            stride = module.decorations[kind].get(Decoration.ARRAY_STRIDE, self._size(operands[0]))
            parts = [(index * stride, operands[0]) for index in range(min(count, _MOST_NUMBERS))]
        found = ((start + at, name) for start, part in parts for at, name in self._numbers(part))
        return tuple(itertools.islice(found, _MOST_NUMBERS))

    def _size(self, kind: int, layout: dict[int, int] | None = None) -> int:
        """The bytes from the start of a value to the end of its last number."""
        key = kind, *(layout or {}).items()
        if key not in self._sizes:
            self._sizes[key] = self._find_size(kind, layout or {})
        return self._sizes[key]

    def _find_size(self, kind: int, layout: dict[int, int]) -> int:
        module = self.module
        op, operands = module.types.get(kind, (0, ()))
        if op in (Op.TYPE_INT, Op.TYPE_FLOAT):
            return operands[0] // 8
        if op == Op.TYPE_MATRIX and Decoration.MATRIX_STRIDE in layout:
            (number, rows), lines = module.types[operands[0]][1], operands[1]
            if Decoration.ROW_MAJOR in layout:
                rows, lines = lines, rows
            return (lines - 1) * layout[Decoration.MATRIX_STRIDE] + rows * self._size(number)
        if op in (Op.TYPE_VECTOR, Op.TYPE_MATRIX):
            return operands[1] * self._size(operands[0])
        if op == Op.TYPE_ARRAY:
            element = self._size(operands[0], layout)
            stride = module.decorations[kind].get(Decoration.ARRAY_STRIDE, element)
            return (module.values.get(operands[1], 1) - 1) * stride + element
        if op == Op.TYPE_STRUCT:
            end = 0
            for index, member in enumerate(operands):
                own = module.member_decorations[kind, index]
                end = max(end, own.get(Decoration.OFFSET, end) + self._size(member, own))
            return end
        return 8 if op == Op.TYPE_POINTER else 4
