"""What a job is built with and runs on, by its libraries' files and by lines that only they print."""

from weakref import WeakKeyDictionary

from app.job.run import Run
from parsers.facts import Stack, Trouble

# A dump of settings names every framework, so a bare name is no trace of one.
_TRACES = {
    "Lightning": (
        "lightning/pytorch/",
        "lightning/fabric/",
        "pytorch_lightning/",
        ", MEMBER: ",
        "processes registered",
    ),
    "Trainer": (
        "transformers/trainer",
        "** Running training",
        "** Running Evaluation",
        "|trainer.py:",
        "'learning_rate': ",
    ),
    "Accelerate": (
        "accelerate/accelerator",
        "accelerate/utils/operations",
        "accelerate/state",
        "Distributed environment: ",
    ),
    "Megatron": ("megatron/", "initializing megatron", "consumed samples:", "loading fused kernels"),
    "ZeRO-3": (
        "ZeRO stage 3",
        "zero/stage3",
        "stage3.py:",
        "zero/partition",
        "parameter_offload",
        "Invalidate trace cache",
    ),
    "DeepSpeed": (
        "deepspeed/runtime",
        "DeepSpeed info:",
        "TorchBackend in DeepSpeed",
        "ZeRO stage",
        "Invalidate trace cache",
        "DEEPSPEED  Backend",
    ),
    "FSDP": (
        "/fsdp/",
        "FullyShardedDataParallel",
        "Applied FSDP",
        "Applied HSDP",
        "FSDP  Backend",
        " FSDP ",
        " FSDP\n",
        "FSDP2",
        "FULL_SHARD",
    ),
    "DDP": (
        "nn/parallel/distributed.py",
        "DistributedDataParallel",
        "reducer.cpp",
        "Reducer buckets",
        " DDP ",
        " DDP\n",
        "find_unused_parameters=True was",
    ),
    "torchrun": ("distributed/elastic", "distributed.elastic", "distributed/run.py", "distributed.run", "bin/torchrun"),
    "Slurm": ("slurmstepd", "srun: ", "SLURM_JOB", "CANCELLED AT"),
    "EFA": ("NET/OFI", "Libfabric", "libfabric EFA"),
    "RCCL": ("RCCL version", "/rccl/", "ROCr version"),
    "XCCL": (
        "|CCL_WARN|",
        "ProcessGroupXCCL",
        "WorkXCCL",
        "Work ran time out after",
        "torch/xpu/",
        "level_zero backend",
    ),
    "HCCL": ("torch_npu/", "WorkHCCL", "HCCL_EXEC_TIMEOUT", "EI0002", "EI0006"),
    "XLA": ("rendezvous.cc:", "jax_worker", "jaxlib"),
    "Horovod": ("horovod/",),
    "vLLM": ("vllm/", "vLLM", "EngineCore", "VllmWorker", "shm_broadcast.py"),
    "SGLang": ("sglang", "#running-req", "self.watchdog_timeout"),
    "TensorRT-LLM": ("[TRT-LLM]", "tensorrt_llm/"),
    "a stream": ("IterableDataset", "iterable_dataset", "shards (or data sources)", "webdataset"),
}
ENGINES = ("vLLM", "SGLang", "TensorRT-LLM")
FRAMEWORKS = ("Lightning", "Trainer", "Accelerate", "Megatron", "DeepSpeed", "FSDP", "DDP", "Horovod", *ENGINES)
# PyTorch's and NCCL's settings do nothing for these.
OTHER_BACKENDS = ("Gloo", "XCCL", "HCCL", "XLA", "Horovod")
_STACKS_LOOKED_AT = 16
_LONGEST_LINE = 400
_found: WeakKeyDictionary[Run, frozenset[str]] = WeakKeyDictionary()


def uses(run: Run, *names: str) -> bool:
    """Any of them."""
    if run not in _found:
        _found[run] = _used_by(run)
    return not _found[run].isdisjoint(names)


def _used_by(run: Run) -> frozenset[str]:
    stacks = [*run.facts(Stack)[:_STACKS_LOOKED_AT], *run.facts(Trouble)[:_STACKS_LOOKED_AT]]
    files = {frame.file for stack in stacks if isinstance(stack, Stack | Trouble) for frame in stack.frames}
    text = "\n".join([*(line.text[:_LONGEST_LINE] for line in run.excerpt), *files, ""])
    found = {name for name, traces in _TRACES.items() if any(trace in text for trace in traces)}
    if run.facts.tagged("gloo", "wrong-size") and not run.facts.tagged("init") and "NCCL version" not in text:
        found.add("Gloo")
    if any("slurm" in line.file for line in run.lines[:1]):
        found.add("Slurm")
    return frozenset(found | {"DeepSpeed"} if "ZeRO-3" in found else found)
