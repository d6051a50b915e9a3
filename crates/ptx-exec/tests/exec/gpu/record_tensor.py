"""Records what a GPU computes for the tensor-core instructions. `record.sh` runs it.

Usage: record_tensor.py OUTPUT SEED [REPEAT_COUNT]
The output has the records of `record.py`. A `module` holds one case's PTX. The `checksums` after it hold the CRC-32 of each
block's output, and are named by the seed, the thread count, the output size and the input's sections.
A case that the driver rejects is an `invalid` record. REPEAT_COUNT multiplies the number of blocks.
"""
import multiprocessing
import struct
import sys
import zlib

import record
from tensor_forms import Case, list_cases
from tensor_inputs import generate_input


def run_case(case: Case, seed: int) -> bytes | None:
    """Returns the output of all blocks, or None if the driver rejects the PTX."""
    try:
        with record.gpu.load_module(case.build_ptx()) as module:
            data = generate_input(case.sections, case.block_count, seed)
            return record.gpu.run_kernel(module, "form", case.block_count, case.thread_count, data, case.block_count * case.output_size)
    except RuntimeError as error:
        if error.args[1] != record.INVALID_PTX:
            raise RuntimeError(case.name, error)
        return None


def encode_case(case: Case, seed: int, output: bytes | None) -> bytes:
    if output is None:
        return record.encode_record("invalid", case.name, case.build_ptx().encode())
    blocks = (output[start:start + case.output_size] for start in range(0, len(output), case.output_size))
    sections = " ".join(":".join(map(str, section)) for section in case.sections)
    checksums = b"".join(struct.pack("<I", zlib.crc32(block)) for block in blocks)
    return (record.encode_record("module", case.name, case.build_ptx().encode())
            + record.encode_record("checksums", f"{seed} {case.thread_count} {case.output_size} {sections}", checksums))


def list_seeded_cases(seed: int, repeat_count: int) -> list[tuple[Case, int]]:
    cases = list_cases(seed)
    for case in cases:
        case.block_count *= repeat_count
    return [(case, seed << 16 | index) for index, case in enumerate(cases)]


def main(path: str, seed: str, repeat_count: str = "1") -> None:
    jobs = list_seeded_cases(int(seed), int(repeat_count))
    with open(path, "wb") as output, multiprocessing.Pool(initializer=record.initialize_worker) as pool:
        output.writelines(encode_case(*job, result) for job, result in zip(jobs, pool.starmap(run_case, jobs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
