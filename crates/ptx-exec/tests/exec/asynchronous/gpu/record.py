"""Records a GPU's results for the kernels of `cases.py`, and for those of PROGRAMS.ptx.

Usage: record.py OUTPUT SEED [PROGRAMS.ptx]
The output has the format of `../../gpu/record.py`. `module`, `input` and `launch` apply to the records that
follow. `launch` has the kernel's name, and as text the thread count, the grid and any cluster dimensions.
`output` has a case's output, and `fault` the status of a case that faulted.
"""
import ctypes
import multiprocessing
import pathlib
import random
import re
import struct
import sys

from cases import Case, list_cases

CLUSTER_DIMENSION = 4


def encode_record(kind: str, name: str, data: bytes) -> bytes:
    return f"{kind}\t{name}\t{len(data)}\n".encode() + data


class Gpu:
    def __init__(self) -> None:
        self.driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.buffers = [ctypes.c_uint64(), ctypes.c_uint64()]
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        for buffer in self.buffers:
            self.call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(1 << 20))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(name, status)

    def run_case(self, case: Case, ptx: str, kernel_name: str) -> bytes:
        module, kernel, output = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(case.get_output_size())
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(kernel), module, kernel_name.encode())
        for buffer, contents in zip(self.buffers, (case.data, output.raw)):
            self.call("cuMemcpyHtoD_v2", buffer, contents, ctypes.c_size_t(len(contents)))
        values = [*self.buffers, ctypes.c_uint32(case.get_output_size() // case.row_size)]
        attribute = ctypes.create_string_buffer(struct.pack("<Q3I", CLUSTER_DIMENSION, *case.cluster or (0, 0, 0)), 72)
        config = struct.pack("7IPPQ", *case.grid, case.thread_count, 1, 1, 0, 0, ctypes.addressof(attribute), case.cluster is not None)
        self.call("cuLaunchKernelEx", config, kernel, (ctypes.c_void_p * 3)(*map(ctypes.addressof, values)), None)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", output, self.buffers[1], ctypes.c_size_t(len(output)))
        return output.raw


Job = tuple[Case, str, str]
"""A case, its PTX and the name of its kernel."""


def record_until_fault(gpu: Gpu, jobs: list[Job], path: str) -> int:
    """Appends the results of `jobs` to the file `path`, and returns how many of them ran."""
    with open(path, "ab", buffering=0) as output:
        for count, (case, ptx, kernel_name) in enumerate(jobs, 1):
            launch = " ".join(map(str, (case.thread_count, *case.grid, *(case.cluster or ()))))
            header = encode_record("module", "", ptx.encode()) + encode_record("input", "", case.data) + encode_record("launch", kernel_name, launch.encode())
            try:
                output.write(header + encode_record("output", case.name, gpu.run_case(case, ptx, kernel_name)))
            except RuntimeError as error:
                output.write(header + encode_record("fault", case.name, str(error.args[1]).encode()))
                return count
    return len(jobs)


def run_worker(jobs: list[Job], path: str) -> int:
    return record_until_fault(Gpu(), jobs, path)


def list_program_jobs(path: str, seed: int) -> list[Job]:
    ptx, data = pathlib.Path(path).read_text(), random.Random(seed).randbytes(16384)
    return [(Case(name, "", 128, (4, 1, 1), (2, 1, 1) if "cluster" in name else None, 4, data), ptx, name) for name in re.findall(r"\.entry (\w+)", ptx)]


def main(path: str, seed: str, *programs: str) -> None:
    jobs = [(case, case.build_ptx(), "k") for case in list_cases(int(seed))]
    jobs += [job for program in programs for job in list_program_jobs(program, int(seed))]
    pathlib.Path(path).write_bytes(b"")
    # A fault is sticky, so the jobs that follow one need a new process.
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        while jobs:
            jobs = jobs[pool.apply(run_worker, (jobs, path)):]


if __name__ == "__main__":
    main(*sys.argv[1:])
