"""Device memory for the Triton programs. cuda-python allocates in place of PyTorch."""

import numpy as np
import triton.language as tl
from cuda.bindings import driver


def check_status(result: tuple) -> object:
    status, *outputs = result
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return outputs[0] if outputs else None


def activate_context() -> None:
    check_status(driver.cuInit(0))
    check_status(driver.cuCtxSetCurrent(check_status(driver.cuDevicePrimaryCtxRetain(0))))


class DeviceArray:
    """The part of a tensor's interface that a Triton launch uses."""

    dtype = tl.float32

    def __init__(self, values: np.ndarray) -> None:
        self.initial_values = values
        self.address = check_status(driver.cuMemAlloc(values.nbytes))
        check_status(driver.cuMemcpyHtoD(self.address, values, values.nbytes))

    def data_ptr(self) -> int:
        return int(self.address)

    def download(self) -> np.ndarray:
        values = np.empty_like(self.initial_values)
        check_status(driver.cuMemcpyDtoH(values, self.address, values.nbytes))
        return values

    def free(self) -> None:
        check_status(driver.cuMemFree(self.address))
