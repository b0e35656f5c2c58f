"""CUDA, HIP and Level Zero, as PyTorch, NCCL and the maths libraries report them."""

import re
from functools import partial
from typing import Any

from parsers.facts import Error, Fact, Wait
from parsers.pattern import Pattern

_SIZE = r"[\d.]+ ?(?:[KMGTPE]i?B|bytes)"


def _out_of_memory(gpu: int | None = None, **fields: Any) -> Fact:
    if re.search("[PE]i?B", fields["details"].get("wanted", "")):
        return Wait(ended="abort", **fields)  # An absurd size is garbage that an aborted collective left behind.
    return Error(tag="cuda-oom", gpu=gpu, **fields)


def _hardware(may_be_a_peer: bool = False, **fields: Any) -> Error:
    """Reading the memory of a peer whose kernel has crashed fails in the same words as a broken link."""
    effects = ("cuda-error", "gpu-hardware-fault", "rank-crashed")
    return Error(
        tag="gpu-hardware-fault",
        scope="gpu",
        is_echo=may_be_a_peer,
        is_external=not may_be_a_peer,
        effects=effects,
        **fields,
    )


PATTERNS = [
    Pattern(
        _out_of_memory,
        ["out of memory", "Failed to CUDA calloc", "Failed to CUDA malloc", "_STATUS_ALLOC_FAILED", "OutOfMemoryError"],
        rf"(?:(?:Error|what\(\)|exception): +|^)(?:(?:CUDA|HIP|MUSA|[NX]PU|MLU) out of memory|(?=Allocation on device))(?:\. Tried to allocate (?:more than )?(?P<wanted>{_SIZE}))?"
        rf"(?:.{{0,12}}?GPU (?P<gpu>\d+))?(?:.{{0,30}}? of (?P<capacity>{_SIZE}) of which (?P<free>{_SIZE}) is free)?"
        rf"|(?:CUDA|HIP|Cuda) (?:error|failure|out of memory\. Tried)(?:[: ]+\d* ?'?out of memory| to allocate (?P<wanted__2>{_SIZE}))|Failed to CUDA [cm]alloc (?:async )?(?P<wanted__3>\d+ bytes)|CU\w+_STATUS_ALLOC_FAILED",
        {
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 2 has a total capacity of 79.11 GiB of which 1.42 GiB is free.": {"wanted": "2.00 GiB", "gpu": 2, "free": "1.42 GiB"},
            "NCCL WARN Cuda failure 2 'out of memory'": {"wanted": None},
            "RuntimeError: CUDA error: out of memory": {},
        },
        near_misses=["Tip: on CUDA out of memory, lower the batch size"],
    ),
    Pattern(
        _hardware,
        ["uncorrectable", "over nvlink or a hardware error", "fallen off the bus", "GPU is lost", "Unable to determine the device handle", "GPU Hang"],
        r"uncorrectable (?:ECC|NVLink) error(?: \w+)?|(?P<may_be_a_peer>Invalid access of peer GPU memory over nvlink or a hardware error)|GPU is lost|Unable to determine the device handle for GPU ?\S*|HW Exception by GPU.{0,80}GPU Hang|^(?!.*NVRM).*?GPU has fallen off the bus",
        {"RuntimeError: CUDA error: uncorrectable ECC error encountered": {}},
    ),
    Pattern(
        partial(Error, tag="cuda-error"),
        ["illegal memory access", "device-side assert triggered", "unspecified launch failure", "illegal instruction was", "misaligned address", "launch timed out", "_STATUS_EXECUTION_FAILED", "], thread: [", "Memory access fault by GPU"],
        r"an illegal (?:memory access|instruction) was encountered|device-side assert triggered|unspecified launch failure|(?<=error: )misaligned address|the launch timed out and was terminated"
        r"|CU\w+_STATUS_EXECUTION_FAILED|(?<=\] )Assertion `.{1,200}?` failed|Memory access fault by GPU",
        {"CUDA error: an illegal memory access was encountered": {}, "Loss.cu:250: nll_loss: block: [0,0,0], thread: [3,0,0] Assertion `t >= 0 && t < n_classes` failed.": {}},
        near_misses=["Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."],
    ),
    Pattern(
        partial(Error, tag="device-lost"),
        ["UR_RESULT_ERROR_DEVICE_LOST"],
        r"backend failed with error: \d+ \((?P<highlight>UR_RESULT_ERROR_DEVICE_LOST)\)",
        {"RuntimeError: level_zero backend failed with error: 20 (UR_RESULT_ERROR_DEVICE_LOST)": {}},
    ),
    Pattern(
        partial(Error, tag="invalid-device"),
        ["invalid device ordinal", "GPUs are available", "no GPUs found", "-capable device", "nvalid device id", "device < num_gpus", "But your machine only has", "is out of range [0,", "Found no NVIDIA driver"],
        r"invalid device ordinal|No (?:CUDA|HIP) GPUs are available|no GPUs found|no (?:CUDA|ROCm)-capable device is detected|CUDA-capable devices?(?:\(s\))? (?:is/)?are busy or unavailable|Error: Invalid device id"
        r"|device >= 0 && device < num_gpus|But your machine only has: .{0,40}|device_id \S+ is out of range|Error: Found no NVIDIA driver",
        {"RuntimeError: CUDA error: invalid device ordinal": {}},
    ),
    Pattern(
        partial(Error, tag="version-mismatch", precision=3),
        ["on your system is too old", "driver version is insufficient", "Minimum requirement is", "no kernel image is available", "undefined symbol", "Driver/library version mismatch", "forward compatibility was attempted", "unsupported display driver", "unsupported toolchain", "does not match the version torch", "compiled with different CUDA", "invalid device function", "named symbol not found", "cuDNN version incompatibility", "mismatches the version that was used", "API call is not supported in the installed", "' not found (required by", "cannot be captured in a graph if", "is a stub library"],
        r"driver on your system is too old(?: \(found version \d+\))?|driver version is insufficient for \w+ runtime version|Driver version found is \d+\. Minimum requirement is \d+|no kernel image is available|CUDA driver is a stub library"
        r"|(?:Error: |error: ).{0,400}?(?P<highlight>undefined symbol: \S+|version `\S+' not found)|Driver/library version mismatch|forward compatibility was attempted|unsupported display driver|compiled with an unsupported toolchain"
        r"|does not match the version torch was compiled with|compiled with different CUDA|invalid device function|named symbol not found|cuDNN version incompatibility|mismatches the version that was used to compile|API call is not supported in the installed|NCCL cannot be captured in a graph if",
        {"CUDA initialization: The NVIDIA driver on your system is too old (found version 11070). Please": {}, "ImportError: libtorch_cuda.so: undefined symbol: ncclCommRegister": {}},
        near_misses=["NCCL INFO NET/Plugin: libnccl-net.so: undefined symbol: ncclNetPlugin_v9"],
    ),
    Pattern(
        partial(Error, tag="cuda-error", precision=1),
        ["CUDA error", "HIP error", "Cuda failure", "HIP failure", "cuDNN error", "Cuda error"],
        r"(?:(?:Error|what\(\)|exception): +|^)(?P<highlight>(?:CUDA|HIP|cuDNN) error: .{1,100})|(?:Cuda|HIP) failure.{1,100}|Failed: Cuda error.{1,100}",
        {"RuntimeError: CUDA error: unknown error": {}},
    ),
]  # fmt: skip
