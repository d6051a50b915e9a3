"""Records what a GPU does for tensor copies. `record.sh` runs it.

Usage: record.py OUTPUT SEED ROUND_COUNT [edge]
Each line of the output is one case, as tab-separated `name=value` fields. `edge` adds the cases that may fault.
"""
import ctypes
import dataclasses
import multiprocessing
import pathlib
import random
import struct
import sys
import zlib
from ctypes import byref, c_size_t, c_uint64, c_void_p

from cases import BUFFER_BYTES, TENSOR_BYTES, Case, Map, generate_valid_cases
from edge_cases import generate_edge_cases

PROCESS_COUNT = 3
TEMPLATE = pathlib.Path(__file__).with_name("copy.ptx").read_text()
EDGE_HALVES = [0, 0, 0, 0x8000, 1, 0x0040, 0x1000, 0x3000, 0x3C00, 0x3F80, 0x7C00, 0x7F7F, 0x7F80, 0xFF80, 0x7FF0, 0xFFFF]


def generate_data(first_index: int, byte_count: int, has_values: bool) -> bytes:
    """Returns consecutive 16-bit indices, or with `has_values` a mix of edge and random values."""
    def get_value(index: int) -> int:
        mixed = index * 0x9E3779B1 % 2**32
        mixed = (mixed ^ mixed >> 15) * 0x85EBCA6B % 2**32
        return EDGE_HALVES[mixed >> 28] if mixed >> 27 & 1 else mixed >> 8 & 0xFFFF
    indices = range(first_index, first_index + byte_count // 2)
    return struct.pack(f"<{len(indices)}H", *(map(get_value, indices) if has_values else indices))


TENSORS = [generate_data(1, TENSOR_BYTES, has_values) for has_values in (False, True)]
IMAGES = [generate_data(0xA000, BUFFER_BYTES, has_values) + bytes(16) for has_values in (False, True)]


class Gpu:
    def __init__(self) -> None:
        self.driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        self.modules: dict[str, c_void_p] = {}
        self.image, self.global_map, self.tensor = c_uint64(), c_uint64(), c_uint64()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        for buffer in (self.image, self.global_map, self.tensor):
            self.call("cuMemAlloc_v2", byref(buffer), c_size_t(1 << 17))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(name, status)

    def encode_map(self, map: Map) -> bytes:
        def pack(code: str, values: list[int]) -> bytes:
            return struct.pack(f"<{len(values)}{code}", *values)
        storage = ctypes.create_string_buffer(256)
        address = ctypes.addressof(storage) + 127 & -128
        box = [pack("I", map.box)] if map.lower is None else [pack("i", map.lower), pack("i", map.upper), *map.box]
        self.call("cuTensorMapEncodeTiled" if map.lower is None else "cuTensorMapEncodeIm2col", c_void_p(address), map.element,
                  len(map.dimensions), c_uint64(self.tensor.value + map.offset), pack("Q", map.dimensions), pack("Q", map.strides),
                  *box, pack("I", map.element_strides), map.interleave, map.swizzle, map.promotion, map.fill)
        return ctypes.string_at(address, 128)

    def run_case(self, case: Case) -> bytes:
        """Returns the tensor, followed by each block's shared buffer and completion flag."""
        text = TEMPLATE.replace("SETUP", case.setup).replace("BODY", case.body)
        if case.block_count > 1:
            text = text.replace("\n{", f" .reqnctapercluster {case.block_count} {{")
        text = text.replace("SYNCHRONIZE", "barrier.cluster.arrive; barrier.cluster.wait;" if case.block_count > 1 else "bar.sync 0;")
        if text not in self.modules:
            module = c_void_p()
            self.call("cuModuleLoadData", byref(module), text.encode())
            self.modules[text] = module
        kernel, constant_map, map = c_void_p(), c_uint64(), self.encode_map(case.map)
        self.call("cuModuleGetFunction", byref(kernel), self.modules[text], b"copy")
        buffers = [(self.tensor, TENSORS[case.has_values]), (self.image, IMAGES[case.has_values] * case.block_count)]
        uploads = buffers + [(self.global_map, map)]
        if "constant_map" in case.setup:
            self.call("cuModuleGetGlobal_v2", byref(constant_map), None, self.modules[text], b"constant_map")
            uploads.append((constant_map, map))
        for address, data in uploads:
            self.call("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))
        operands = struct.pack("<11i", *(case.coordinates + [0] * 5)[:5], *(case.offsets + [0] * 3)[:3], case.shared_offset, case.byte_count, case.mask)
        values = [ctypes.create_string_buffer(map), self.image, self.global_map, self.tensor, ctypes.create_string_buffer(operands)]
        self.call("cuLaunchKernel", kernel, case.block_count, 1, 1, 32, 1, 1, 0, None, (c_void_p * 5)(*[ctypes.addressof(value) for value in values]), None)
        self.call("cuCtxSynchronize")
        outputs = [ctypes.create_string_buffer(len(data)) for _, data in buffers]
        for output, (address, _) in zip(outputs, buffers):
            self.call("cuMemcpyDtoH_v2", output, address, c_size_t(len(output)))
        return b"".join(output.raw for output in outputs)


def format_answer(case: Case, status: int, checksum: int) -> str:
    fields = dataclasses.asdict(case) | {"has_values": int(case.has_values), "status": status, "crc32": checksum}
    fields |= fields.pop("map")
    texts = {name: value if isinstance(value, int | str) else ",".join(map(str, value or [])) for name, value in fields.items()}
    return "\t".join(f"{name}={text}" for name, text in texts.items()) + "\n"


def run_until_fault(cases: list[Case]) -> list[str]:
    gpu, answers = Gpu(), []
    for case in cases:
        try:
            answers.append(format_answer(case, 0, zlib.crc32(gpu.run_case(case))))
        except RuntimeError as error:
            return answers + [format_answer(case, error.args[1], 0)]
    return answers


def main(path: str, seed: str, round_count: str, *options: str) -> None:
    rng = random.Random(int(seed))
    cases = [case for _ in range(int(round_count)) for case in generate_valid_cases(rng)]
    jobs = [job for job in [cases, [case for case in generate_edge_cases(rng) if "edge" in options]] if job]
    # A fault is sticky, so each job has its own process.
    with open(path, "w", buffering=1) as output, multiprocessing.Pool(PROCESS_COUNT, maxtasksperchild=1) as pool:
        while jobs:
            remainders = []
            for job, answers in zip(jobs, pool.imap(run_until_fault, jobs)):
                output.writelines(answers)
                remainders.append(job[len(answers):])
            jobs = [job for job in remainders if job]


if __name__ == "__main__":
    main(*sys.argv[1:])
