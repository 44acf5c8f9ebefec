"""What a device cannot do, told without importing torch."""

# In lower case. Only the allocators of CUDA and XPU have an exception class for it.
_OUT_OF_MEMORY = (
    "out of memory",  # CUDA, HIP, MPS
    "outofmemory",  # Metal's command buffers, cudaErrorOutOfMemory
    "allocate memory",  # the CPU's allocator
    "not enough memory",  # the same on Windows
    "bad_alloc",
    "bad allocation",  # the same on Windows
    "invalid buffer size",  # one tensor is over Metal's limit
    "alloc_failed",  # cuBLAS, cuDNN 8, cuFFT, cuSOLVER
    "allocation_failed",  # cuDNN 9
    "out_of_memory",  # CUDA's driver
    "out_of_device_memory",  # XPU
    "out_of_host_memory",
)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a device or the host ran out of memory, so that a smaller batch may work."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError | OSError) and any(
        words in str(error).lower() for words in _OUT_OF_MEMORY
    )


def allows_channels_last(device_type: str) -> bool:
    """On MPS it gives wrong outputs or gradients, or aborts: pytorch/pytorch #175189, #175190, #180984."""
    return device_type != "mps"
