import re

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.clues import Clues
from app.catalogue.entry import Wording, cite_any, entry
from app.catalogue.failures import IN_A_PHASE, errors_of, own_failure
from app.catalogue.frameworks import uses
from app.catalogue.signs import Match, Sign

_SIZE = r"([\d.]+) ?([KMGT]i?B|bytes)"
_SHARE_THAT_MATTERS = 0.1
_SMALLER_BATCH = "Lower the batch size per GPU, and accumulate gradients to make up for it."
_BATCH_SETTINGS = {
    "Trainer": "TrainingArguments(per_device_train_batch_size=…, gradient_accumulation_steps=…)",
    "Lightning": "Trainer(accumulate_grad_batches=…)",
    "Megatron": "--micro-batch-size …",
    "DeepSpeed": '"train_micro_batch_size_per_gpu": …, "gradient_accumulation_steps": …',
}


def _sizes(pattern: str, clues: Clues) -> list[float]:
    """In GiB, from PyTorch's account of the GPU."""
    found = re.findall(pattern, clues.error.line.text if clues.error else "")
    return [float(number) * 1024 ** ("bKMGT".index(unit[0]) - 3) for number, unit in found if number.count(".") < 2]


def _matters(size: float, clues: Clues) -> bool:
    """The allocation would have fitted into it, and it is a good part of the GPU."""
    wanted, capacity = _sizes(rf"allocate {_SIZE}", clues), _sizes(rf"capaci?ty of {_SIZE}", clues)
    return bool(wanted and capacity) and size >= max(wanted[0], _SHARE_THAT_MATTERS * capacity[0])


def _held_by_others(clues: Clues) -> Match | None:
    """In a container a process does not know its own pid there, and lists itself among the others."""
    listed, own = _sizes(rf"Process \d+ has {_SIZE}", clues), _sizes(rf"this process has {_SIZE}", clues)
    allocated = _sizes(rf"allocated memory {_SIZE}", clues)
    itself = min((size for size in listed if allocated and size >= allocated[0]), default=sum(listed))
    held = sum(listed) - (0 if own else itself)
    return Match(words={"held": f"{held:.1f} GiB"}) if _matters(held, clues) else None


def _is_fragmented(clues: Clues) -> bool:
    return any(_matters(size, clues) for size in _sizes(rf"{_SIZE} is reserved by PyTorch but unallocated", clues))


SIGNS = [
    Sign(
        shows="Another process holds much of the GPU",
        line=r"Process \d+ has [\d.]+ \w+ memory in use",
        when=_held_by_others,
        why="Another process held {held} of that GPU",
        fix=fix(
            "End the other process on that GPU, or move the job off it.",
            "nvidia-smi --query-compute-apps=gpu_bus_id,pid,name,used_memory --format=csv",
        ),
        then=[fix("If it is a rank of this job, have each call `torch.cuda.set_device` before it touches CUDA.")],
    ),
    Sign(
        shows="Enough is reserved, but in pieces",
        line=r"[\d.]+ \w+ is reserved by PyTorch but unallocated",
        when=_is_fragmented,
        why="PyTorch held enough free memory, but in pieces that were too small",
        fix=fix("Let the allocator grow its segments.", "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
        then=[fix(_SMALLER_BATCH)],
    ),
    Sign(
        shows="CUDA or NCCL finds no room as it sets up",
        line=r"CUDA error: out of memory|Failed to CUDA [cm]alloc|NCCL WARN.{0,40}out of memory",
        when=lambda clues: not clues.run.work.rounds,
        phase="starting",
        why="The GPU was already full when CUDA or NCCL set up on it, before any step",
        fix=learn(
            "See what is on those GPUs before the job starts. If another process is, end it; "
            "if none is, the job fills them itself, so create its groups before it loads the model.",
            "nvidia-smi",
        ),
    ),
    Sign(
        shows="NCCL finds no room later",
        line=r"Failed to CUDA [cm]alloc|NCCL WARN.{0,40}out of memory",
        why="NCCL allocates outside PyTorch's cache, and that cache had taken the whole GPU",
        fix=fix("Call one collective on each group before training, so that NCCL takes its memory first."),
    ),
    Sign(
        shows="It runs out while it loads a checkpoint",
        frame=r"serialization\.py:_?load$",
        why="`torch.load` puts tensors on the GPU that they were saved from, beside what is already there",
        fix=fix("Load the checkpoint to the CPU{at}.", 'torch.load(path, map_location="cpu")'),
    ),
    Sign(
        shows="It runs out while it evaluates",
        during=["evaluating"],
        why="{Who} {was} evaluating{after}, which took more memory than training",
        fix=fix("Evaluate in smaller batches, under `torch.no_grad()`, and move results to the CPU as they come."),
        fixes={"Trainer": fix("Have the predictions moved to the CPU as they come.", "eval_accumulation_steps=8")},
    ),
    *IN_A_PHASE,
]


@entry("cuda-oom", "A rank ran out of GPU memory", "rank died", "fix-config", signs=SIGNS)
def cuda_oom(cause: Cause, analysis: Analysis) -> Wording:
    """A rank could not allocate GPU memory, in PyTorch or in NCCL. Its peers' later timeouts are symptoms.

    An error that the job outlived, as in a search for the batch size, is no cause. Nor is an absurd size after a
    timeout, which is garbage from an aborted collective.
    """
    errors = errors_of(cause)
    first = next((error for error in errors if "wanted" in error.details), errors[0])
    wanted, free, capacity = map(first.details.get, ("wanted", "free", "capacity"))
    setting = next((line for name, line in _BATCH_SETTINGS.items() if uses(analysis.run, name)), None)
    advice = [
        fix(_SMALLER_BATCH, setting),
        workaround("If one sample is too much, use activation checkpointing or sharding."),
    ]
    room = f"GPU {first.gpu} had {free} free of {capacity}." if free and first.gpu is not None else ""
    wording = own_failure(
        cause, analysis, f"ran out of GPU memory{f' asking for {wanted}' if wanted else ''}", advice, room
    )
    if "out of memory" not in errors[0].quote:  # NCCL gives the size in one line, and the reason in another.
        wording.evidence += cite_any([f for f in analysis.run.facts.tagged("cuda-oom") if "out of memory" in f.quote])
    return wording
