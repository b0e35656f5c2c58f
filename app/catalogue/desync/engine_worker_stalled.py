from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.desync.backends import DEEPGEMM
from app.catalogue.desync.busy import WAITS
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.frameworks import ENGINES, uses
from app.catalogue.signs import Sign
from app.catalogue.stalls import stacks_side_by_side
from app.job.index import group_by

_KEEP_THE_CACHE = "Warm the kernels up before serving, and keep their cache from one start to the next."
_ANOTHER_KERNEL = workaround(
    "Run it with another attention or MoE back end, or another version: a kernel that never returns is the usual end."
)
SIGNS = [
    DEEPGEMM,
    Sign(
        shows="A worker's last line is about compiling",
        lately=r"JIT compilation during|Building JIT module|(?i:compiling|autotun)|torch\.compile(?! takes)",
        phase="compiling",
        why="A worker was compiling a kernel for longer than the engine waits",
        fix=fix(_KEEP_THE_CACHE),
        fixes={
            "vLLM": fix(
                f"{_KEEP_THE_CACHE} Until then, let the engine wait.", "export VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS=1800"
            ),
            "SGLang": fix(f"{_KEEP_THE_CACHE} Until then, let the engine wait.", "--watchdog-timeout 1800"),
        },
        action="fix-config",
    ),
    *WAITS,
    Sign(
        shows="The workers' stacks all stand at one place",
        when=lambda clues: clues.frame and not clues.others,
        why="{Who} stood{at}, where a kernel that never returns would hold every worker up",
        fix=_ANOTHER_KERNEL,
        then=[learn("To see which kernel, launch each one synchronously.", "export CUDA_LAUNCH_BLOCKING=1")],
    ),
]


@entry("engine-worker-stalled", "An engine's worker stopped answering", "desync", "collect-evidence", signs=SIGNS)
def engine_worker_stalled(cause: Cause, analysis: Analysis) -> Wording:
    """A worker or scheduler of vLLM, SGLang or TensorRT-LLM stopped answering, and the logs do not say why.

    The process that reports the timeout was waiting, and the kill that follows is the engine's own. vLLM's line about
    a shared memory block is not about its size, and is harmless during a start-up that then succeeds.
    """
    run = analysis.run
    name = next((name for name in ENGINES if uses(run, name)), "The engine")
    alarms = sorted(group_by(cause.node.facts, lambda fact: fact.quote[:20]), key=lambda alike: -alike[0].line.position)
    # SGLang takes the stacks itself, if it can.
    get = "Install py-spy where the server runs, and its watchdog dumps" if name == "SGLang" else "While it hangs, dump"
    stacks = learn(
        f"{get} each worker's stack. One that stands apart is the cause; "
        "if all wait for the GPU, it is a kernel that never returns.",
        "pip install py-spy" if name == "SGLang" else "py-spy dump --native --subprocesses --pid SERVER_PID",
    )
    return Wording(
        summary=f"{name}'s workers stopped answering",
        detail="The process that reports the timeout was only waiting, and it was the engine that then ended the job."
        if run.ending.stops
        else "Nothing shows that they went on.",
        evidence=[cite(alike) for alike in alarms[:3]],
        advice=[stacks, _ANOTHER_KERNEL],
        comparison=stacks_side_by_side(analysis, ()),
    )
