"""Runs texture and surface cases on a GPU. `record.sh` runs it.

Usage: record.py CASES ANSWERS
CASES has one `Case` per line, as JSON. ANSWERS gets one answer per case, after its size as 4 bytes: the results of
the rows, followed by the final texels of a surface. The answer of a case that fails is empty.
"""
import ctypes
import functools
import json
import multiprocessing
import pathlib
import struct
import sys
from dataclasses import dataclass
from typing import Any

TEMPLATE = pathlib.Path(__file__).with_name("kernel.ptx").read_text()
ROW_SIZE, RESULT_SIZE, BUFFER_SIZE = 48, 16, 1 << 24
LAYERED, CUBEMAP = 1, 4
WORKER_COUNT = 3


@dataclass
class Case:
    code: str
    rows: bytes
    texels: bytes
    extent: list[int]
    format: int
    channel_count: int
    element_size: int
    kind: str
    array_flags: int
    level_count: int
    pitch: int
    is_surface: bool
    # The words of `CUDA_TEXTURE_DESC`.
    sampling: list[int]


class DriverError(Exception):
    pass


class Gpu:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))
        self.rows, self.results, self.linear = (self.create("cuMemAlloc_v2", BUFFER_SIZE) for _ in range(3))

    def call(self, name: str, *arguments: Any) -> None:
        converted = (ctypes.c_uint64(value) if isinstance(value, int) else value for value in arguments)
        if status := getattr(self.driver, name)(*converted):
            raise DriverError(name, status)

    def create(self, name: str, *arguments: Any) -> int:
        handle = ctypes.c_uint64()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle.value

    @functools.cache
    def load_kernel(self, code: str) -> int:
        module = self.create("cuModuleLoadData", TEMPLATE.replace("CODE", code).encode())
        return self.create("cuModuleGetFunction", module, b"run")

    def copy_level(self, case: Case, array: int, level: int, host_address: int, is_upload: bool) -> int:
        """Copies one level between `array` and `host_address`, and returns its size."""
        width, height, depth = (max(1, extent >> level) for extent in case.extent)
        if case.array_flags & (LAYERED | CUBEMAP):
            depth = case.extent[2]
        row_size = width * case.element_size
        host = struct.pack("11Q", 0, 0, 0, 0, 1, host_address, 0, 0, 0, row_size, height)
        device = struct.pack("11Q", 0, 0, 0, 0, 3, 0, 0, array, 0, 0, 0)
        operands = host + device if is_upload else device + host
        self.call("cuMemcpy3D_v2", operands + struct.pack("3Q", row_size, height, depth))
        return row_size * height * depth

    def create_resource(self, case: Case, texels: ctypes.Array[ctypes.c_char]) -> tuple[bytes, int]:
        """Returns the `CUDA_RESOURCE_DESC` of `case`, and the array or mipmapped array in it."""
        shape = struct.pack("3Q3I4x", *case.extent, case.format, case.channel_count, case.array_flags)
        address, handle = ctypes.addressof(texels), 0
        if case.kind == "array":
            handle = self.create("cuArray3DCreate_v2", shape)
            self.copy_level(case, handle, 0, address, True)
            resource = struct.pack("2Q", 0, handle)
        elif case.kind == "mipmap":
            handle = self.create("cuMipmappedArrayCreate", shape, case.level_count)
            for level in range(case.level_count):
                array = self.create("cuMipmappedArrayGetLevel", handle, level)
                address += self.copy_level(case, array, level, address, True)
            resource = struct.pack("2Q", 1, handle)
        else:
            self.call("cuMemcpyHtoD_v2", self.linear, texels, len(case.texels))
            sizes = [len(case.texels), 0, 0] if case.kind == "linear" else [*case.extent[:2], case.pitch]
            kind = 2 if case.kind == "linear" else 3
            resource = struct.pack("2Q2I3Q", kind, self.linear, case.format, case.channel_count, *sizes)
        return resource.ljust(144, b"\0"), handle

    def create_object(self, case: Case, resource: bytes) -> int:
        if case.is_surface:
            return self.create("cuSurfObjectCreate", resource)
        return self.create("cuTexObjectCreate", resource, struct.pack("14I48x", *case.sampling), None)

    def run_case(self, case: Case) -> bytes:
        texels, row_count = ctypes.create_string_buffer(case.texels, len(case.texels)), len(case.rows) // ROW_SIZE
        results = ctypes.create_string_buffer(row_count * RESULT_SIZE)
        kernel = self.load_kernel(case.code)
        resource, handle = self.create_resource(case, texels)
        values = [ctypes.c_uint64(value) for value in (self.create_object(case, resource), self.rows, self.results)]
        self.call("cuMemcpyHtoD_v2", self.rows, case.rows, len(case.rows))
        params = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", kernel, max(1, row_count // 32), 1, 1, min(row_count, 32), 1, 1, 0, 0, params, 0)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", results, self.results, len(results))
        if case.is_surface:
            self.copy_level(case, handle, 0, ctypes.addressof(texels), False)
        self.call("cuSurfObjectDestroy" if case.is_surface else "cuTexObjectDestroy", values[0])
        return results.raw + (texels.raw if case.is_surface else b"")


def parse_case(line: str) -> Case:
    fields = json.loads(line)
    return Case(**fields | {name: bytes.fromhex(fields[name]) for name in ("rows", "texels")})


def initialize_worker() -> None:
    global gpu
    gpu = Gpu()


def record_case(line: str) -> bytes:
    try:
        answer = gpu.run_case(parse_case(line))
    except DriverError as error:
        print(error, parse_case(line).code, file=sys.stderr)
        answer = b""
    return struct.pack("I", len(answer)) + answer


def main(cases_path: str, answers_path: str) -> None:
    with open(cases_path) as cases, open(answers_path, "wb") as answers:
        with multiprocessing.Pool(WORKER_COUNT, initialize_worker) as pool:
            answers.writelines(pool.imap(record_case, cases, chunksize=16))


if __name__ == "__main__":
    main(*sys.argv[1:])
