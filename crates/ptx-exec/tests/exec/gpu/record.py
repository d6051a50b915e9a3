"""Records what a GPU computes. `record.sh` runs it.

Usage: record.py OUTPUT RANDOM_ROWS [PROGRAMS.ptx ...]
If RANDOM_ROWS is `none`, no instruction forms are recorded.
The output is a series of records: a line with a tab-separated kind, name and length, then that many bytes.
`module` and `input` apply to the records that follow; `form`, `kernel` and `printed` are the GPU's results.
"""
import contextlib
import ctypes
import itertools
import multiprocessing
import os
import pathlib
import random
import re
import sys
import tempfile

from forms import list_forms
from values import generate_rows

TEMPLATE = pathlib.Path(__file__).with_name("form.ptx").read_text()
INVALID_PTX = 218
BLOCK_COUNT, THREAD_COUNT = 4, 96


class Gpu:
    def __init__(self):
        self.driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.buffers = [ctypes.c_uint64(), ctypes.c_uint64()]
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        for buffer in self.buffers:
            self.call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(1 << 20))

    def call(self, name, *arguments):
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(name, status)

    @contextlib.contextmanager
    def load_module(self, ptx):
        module = ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        yield module
        self.call("cuModuleUnload", module)

    def run_kernel(self, module, name, block_count, thread_count, data, length):
        kernel, output = ctypes.c_void_p(), ctypes.create_string_buffer(length)
        self.call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        for buffer, contents in zip(self.buffers, (data, output.raw)):
            self.call("cuMemcpyHtoD_v2", buffer, contents, ctypes.c_size_t(len(contents)))
        values = [*self.buffers, ctypes.c_uint32(block_count * thread_count)]
        params = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
        self.call("cuLaunchCooperativeKernel", kernel, block_count, 1, 1, thread_count, 1, 1, 1024, None, params)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", output, self.buffers[1], ctypes.c_size_t(length))
        return output.raw


def initialize_worker():
    global gpu
    gpu = Gpu()


def encode_record(kind, name, data):
    return f"{kind}\t{name}\t{len(data)}\n".encode() + data


def record_form(job):
    text, data = job
    try:
        with gpu.load_module(TEMPLATE.replace("FORM", text)) as module:
            results = gpu.run_kernel(module, "form", len(data) // 1024, 32, data, len(data) // 4)
    except RuntimeError as error:
        if error.args[1] != INVALID_PTX:
            raise RuntimeError(text, error)
        return b""
    return encode_record("form", text, results)


def record_programs(path):
    ptx, data = pathlib.Path(path).read_text(), random.Random(1).randbytes(4 * BLOCK_COUNT * THREAD_COUNT)
    records = [encode_record("module", os.path.basename(path), ptx.encode()), encode_record("input", "", data)]
    with gpu.load_module(ptx) as module:
        for name in re.findall(r"\.entry (\w+)", ptx):
            with tempfile.NamedTemporaryFile() as printed:
                os.dup2(printed.fileno(), 1)
                results = gpu.run_kernel(module, name, BLOCK_COUNT, THREAD_COUNT, data, len(data))
                ctypes.CDLL(None).fflush(None)
                records += [encode_record("printed", name, pathlib.Path(printed.name).read_bytes()), encode_record("kernel", name, results)]
    return b"".join(records)


def main(path, random_row_count, *programs):
    by_kinds = [] if random_row_count == "none" else sorted(list_forms().items(), key=lambda form: form[1])
    groups = [(kinds, [text for text, _ in group]) for kinds, group in itertools.groupby(by_kinds, lambda form: form[1])]
    with open(path, "wb") as output, multiprocessing.Pool(initializer=initialize_worker) as pool:
        output.write(encode_record("module", "form.ptx", TEMPLATE.encode()))
        for kinds, texts in groups:
            data = generate_rows(kinds, int(random_row_count))
            output.write(encode_record("input", " ".join(kinds), data))
            output.writelines(pool.map(record_form, [(text, data) for text in texts]))
        output.writelines(pool.imap(record_programs, programs))


if __name__ == "__main__":
    main(*sys.argv[1:])
