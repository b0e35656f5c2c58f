"""Extensions that are compiled when first used, under a lock file that a killed build leaves behind."""

from functools import partial

from parsers.facts import Mark
from parsers.pattern import Pattern

PATTERNS = [
    Pattern(
        partial(Mark, kind="phase", tag="build-lock"),
        ["as PyTorch extensions root", "compiling and loading fused kernels", "waiting for baton release"],
        r"Using (?P<path>\S{1,400}) as PyTorch extensions root|> compiling and loading fused kernels|waiting for baton release at (?P<path__2>\S{1,400})",
        {
            "Using /home/u/.cache/torch_extensions/py311_cu124 as PyTorch extensions root...": {"path": "/home/u/.cache/torch_extensions/py311_cu124"},
            "> compiling and loading fused kernels ...": {"path": ""},
            "[aiter] waiting for baton release at /opt/aiter/jit/build/lock_module_moe": {"path": "/opt/aiter/jit/build/lock_module_moe"},
        },
        near_misses=[">>> done with compiling and loading fused kernels. Compilation time: 3.1 seconds"],
        is_hint=True,
    ),
    Pattern(
        partial(Mark, kind="phase", tag="build"),
        ["Building extension module", "Emitting ninja build file", "] start build ["],
        r"Building extension module \w+|Emitting ninja build file|\[aiter\] start build \[",
        {"Building extension module cpu_adam...": {}, "Emitting ninja build file /c/build.ninja...": {}, "[aiter] start build [module_moe] under /opt/aiter": {}},
        is_hint=True,
    ),
    Pattern(
        partial(Mark, kind="phase", tag="built"),
        ["Loading extension module", "] finish build ["],
        r"Loading extension module \w+|\[aiter\] finish build \[",
        {"Loading extension module cpu_adam...": {}, "[aiter] finish build [module_moe], cost 41.2s": {}},
        is_hint=True,
    ),
]  # fmt: skip
