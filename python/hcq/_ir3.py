"""From what tinygrad keeps of Mesa's compiler to hcq's container for the Adreno."""

import json
import struct
from typing import Any

from hcq import _native

NO_REGISTER = 0xFC


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] == 4


def parameters(program: Any, buffers: int, variant: Any, state: Any) -> list[object]:
    # Mesa keeps only the ranges of arguments that are used, and moves each where there is room.
    ranges = state.ubo_state.range[: state.ubo_state.num_enabled]
    sampled = variant.image_mapping.tex_to_image[: variant.image_mapping.num_tex]
    written = variant.num_uavs - len(sampled)

    def word(byte: int) -> int | None:
        words = ((part.offset + byte - part.start) // 4 for part in ranges if part.start <= byte < part.end)
        return next((word for word in words if word < variant.constlen * 4), None)

    found: list[object] = []
    byte = images = 0
    for _, slot, _, shape in program.signature:
        if slot >= buffers:
            found.append({"Scalar": word(byte)})
            byte += 4
        elif is_image(shape):
            # The written images come first, and the sampled ones count from 0 again.
            texture = sampled.index(images - written) if images - written in sampled else None
            found.append({"Image": {"texture": texture, "uav": images if images < written else None}})
            images += 1
        else:
            found.append({"Pointer": word(byte)})
            byte += 8
    return found


def repack(program: Any, buffers: int) -> bytes:
    from tinygrad.runtime.autogen.mesa import IR3_CONST_ALLOC_DRIVER_PARAMS
    from tinygrad.runtime.support.compiler_mesa import IR3Compiler

    variant, state, immediates, code = IR3Compiler.unpack_lib(program.lib)
    length, driver = variant.constlen * 4, state.allocs.consts[IR3_CONST_ALLOC_DRIVER_PARAMS]
    constants = [0] * state.allocs.max_const_offset_vec4 * 4 + [
        word for (word,) in struct.iter_unpack("<I", immediates)
    ]
    local_id, group_id = variant.cs.local_invocation_id, variant.cs.work_group_id

    def driver_word(word: int) -> int | None:
        place: int = driver.offset_vec4 * 4 + word
        return place if word < driver.size_vec4 * 4 and place < length else None

    shader = {
        "name": program.name,
        "compiler": "Mesa",
        "code": list(code),
        "entry": 0,
        "full_registers": variant.info.max_reg + 1,
        "half_registers": variant.info.max_half_reg + 1,
        "merged_registers": bool(variant.mergedregs),
        # tinygrad runs every kernel so.
        "wave_size": "Single",
        "branch_stack": variant.branchstack,
        "shared_bytes": variant.shared_size,
        "private_bytes": variant.pvtmem_size,
        "private_per_wave": bool(variant.pvtmem_per_wave),
        "local_id_register": None if local_id == NO_REGISTER else local_id,
        "group_id_register": None if group_id == NO_REGISTER else group_id,
        "constants": (constants + [0] * length)[:length],
        "group_count_word": driver_word(0),
        "group_size_word": driver_word(8),
        "parameters": parameters(program, buffers, variant, state),
    }
    return _native.pack_shader(json.dumps(shader))
