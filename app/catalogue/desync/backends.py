"""Signs that belong to one communication library or framework."""

from app.catalogue.advice import fix, learn, workaround
from app.catalogue.signs import Sign

DEEPGEMM = Sign(
    shows="DeepGEMM compiles while its peers wait",
    lately=r"DeepGEMM (?:warmup|JIT)",
    phase="compiling",
    why="A rank was still compiling DeepGEMM's kernels, which takes longer than its peers wait",
    fix=fix(
        "Compile DeepGEMM's kernels beforehand, with the server's own arguments.",
        "python3 -m sglang.compile_deep_gemm …",
    ),
    fixes={"vLLM": fix("Have DeepGEMM warm up before serving, and keep its cache from one start to the next.")},
    action="fix-config",
)

SIGNS = [
    DEEPGEMM,
    Sign(
        shows="DeepEP names the peer that it waited for",
        anywhere=r"DeepEP timeout .{0,80}(?:(?:src|dst)_rank |thread = (?=\d+, value = [1-9]))(?P<peer>\d+)",
        when=lambda clues: not clues.case.cause.culprits,
        why="DeepEP waited for rank {peer}, as it counts them within a node or a group of experts",
        fix=learn(
            "Read the last lines of that rank {peer}. If it was busy, move that work before the first "
            "exchange; if it waited too, test the fabric between its node and the others."
        ),
    ),
    Sign(
        shows="HCCL's peers do not connect in time",
        anywhere=r"Getting socket times out",
        when=lambda clues: not clues.phase,
        phase="starting",
        why="A peer did not come to connect within HCCL's limit",
        fix=learn(
            "Compare when each rank reached its first collective. If one was only late, raise the limit; "
            "if all were there, check the NPUs' addresses and links with `hccn_tool`.",
            "export HCCL_CONNECT_TIMEOUT=1200",
        ),
        action="fix-config",
    ),
    Sign(
        shows="Most workers do not call Ray Train's `report`",
        anywhere=r"`ray\.train\.\w+` has not been called by all \d+ workers",
        when=lambda clues: 2 * len(clues.case.cause.culprits) >= len(clues.run.by_rank) > 0,
        why="Only some workers called `ray.train.report`, which is a barrier",
        fix=fix("Call `ray.train.report` on every worker.", "ray.train.report(metrics, checkpoint=None)"),
    ),
    Sign(
        shows="XLA's threads wait for each other",
        anywhere=r"This thread has been waiting for .{0,320}may be stuck",
        when=lambda clues: not clues.case.cause.culprits,
        why="Some of the threads that XLA runs for this process's devices never came to its rendezvous",
        fix=learn(
            "Log the compiled program on every process, and compare. If they differ, make all run the same "
            "collectives; if not, a device or the network is stuck.",
            "export JAX_LOG_COMPILES=1",
        ),
        then=[workaround("If one process was only compiling, give all of them one compilation cache.")],
    ),
]
