"""What is settled before a job starts: machines, versions, groups, launcher and how much is logged."""

from dataclasses import dataclass
from datetime import datetime, timedelta

# The NCCL and CUDA that each PyTorch release is installed with.
BUILDS = {
    (2, 0): ((2, 14, 3), "11.7"),
    (2, 1): ((2, 18, 1), "12.1"),
    (2, 2): ((2, 19, 3), "12.1"),
    (2, 3): ((2, 20, 5), "12.1"),
    (2, 4): ((2, 20, 5), "12.4"),
    (2, 5): ((2, 21, 5), "12.4"),
    (2, 6): ((2, 21, 5), "12.4"),
    (2, 7): ((2, 26, 2), "12.6"),
    (2, 8): ((2, 27, 3), "12.8"),
    (2, 9): ((2, 27, 5), "12.8"),
    (2, 10): ((2, 27, 5), "12.8"),
    (2, 11): ((2, 28, 9), "13.0"),
    (2, 13): ((2, 29, 7), "13.0"),
    (2, 14): ((2, 30, 7), "13.0"),
}
LAYOUTS = {
    "torchrun": ["per-node", "log-dir", "kubectl"],
    "srun+torchrun": ["label", "unlabelled", "out-and-err"],
    "srun": ["label", "out-and-err"],
    "mpirun": ["open-mpi-4", "open-mpi-5"],
    "deepspeed": ["pdsh"],
    "ray": ["ray", "ray", "ray-folded"],
}
TORCHRUN = ["torchrun", "srun+torchrun"]
SLURM = ["srun", "srun+torchrun"]
HOST_NAMES = ["gpu-{:02}", "node{:03}", "dgx{}", "h100-r2-{}", "train-worker-{}", "ip-172-31-8-{}"]
BUS_IDS = [0x18000, 0x2A000, 0x3A000, 0x5D000, 0x9A000, 0xAB000, 0xBA000, 0xDB000]


def torch_since(*version):
    return [each for each in BUILDS if each >= version]


@dataclass(frozen=True)
class Host:
    index: int
    name: str
    ip: str
    launcher_pid: int
    skew: float
    monotonic: float  # CLOCK_MONOTONIC's offset, which c10 prints in place of the second's fraction.


@dataclass(frozen=True)
class Rank:
    number: int
    local: int
    host: Host
    pid: int

    @property
    def bus(self):
        return BUS_IDS[self.local]


@dataclass(frozen=True)
class Group:
    guid: int
    local_id: int
    desc: str
    members: tuple[int, ...]


@dataclass
class Job:
    torch: tuple[int, int]
    launcher: str
    layout: str
    tee: bool
    kill_on_bad_exit: bool
    hosts: list[Host]
    gpus: int
    tensor: int
    pipeline: int
    trainer: str  # Whose start-up and progress lines.
    nccl_debug: str
    nccl_files: bool
    network: str
    evidence: str  # What was switched on, or collected, beyond the console.
    kernel_logs: bool
    decoys: int  # How many harmless things that look alarming.
    steps: int  # Completed before the trouble.
    timeout: int
    start: datetime
    id: int
    script: str
    site_packages: str

    def __post_init__(self):
        self.nccl, self.cuda = BUILDS[self.torch]
        self.size = len(self.hosts) * self.gpus
        self.world = Group(0, 0, "default_pg", tuple(range(self.size)))

    def groups_of(self, rank):
        """Its group on each axis. Ranks count through tensor, then data, then pipeline, as in Megatron."""
        if self.tensor == self.pipeline == 1:
            return {"dp": self.world}
        stage = self.size // self.pipeline
        axes = {"tp": (1, self.tensor), "dp": (self.tensor, stage // self.tensor), "pp": (stage, self.pipeline)}
        groups, guid = {}, 1
        for axis, (stride, size) in axes.items():
            if size > 1:
                first = rank - rank // stride % size * stride
                sibling = first // (stride * size) * stride + first % stride
                members = tuple(range(first, first + stride * size, stride))
                groups[axis] = Group(guid + sibling, len(groups) + 1, f"mesh_{axis}", members)
                guid += self.size // size
        return groups

    def clock(self, host, time):
        return self.start + timedelta(seconds=time + host.skew)

    @property
    def dumps_on_timeout(self):
        return self.torch >= (2, 7) or (self.evidence == "recorder" and self.torch >= (2, 4))

    @property
    def batches_transfers(self):
        """Its pipeline uses `batch_isend_irecv`."""
        return self.torch >= (2, 6) and self.id % 2 == 0

    @property
    def slurm(self):
        return (25, 5) if self.id % 3 == 0 else (23, 11)

    def describe(self):
        return (
            f"PyTorch {dotted(self.torch)}, {len(self.hosts)}x{self.gpus} GPUs, tp {self.tensor}, pp {self.pipeline}, "
            f"{self.launcher} ({self.layout}{', tee' * self.tee}), {self.trainer} trainer, "
            f"NCCL_DEBUG={self.nccl_debug}, evidence: {self.evidence}"
        )


def dotted(version):
    return ".".join(map(str, version))


def random_job(rng, choices):
    """`choices` replaces the options of any `pick` below."""

    def pick(name, options):
        return rng.choice(choices.get(name, options))

    torch = pick("torch", list(BUILDS))
    launcher = pick("launcher", [*LAYOUTS, *TORCHRUN, "srun"])
    layout = pick("layout", LAYOUTS[launcher])
    nodes = pick("nodes", [1, 2, 2, 3, 4])
    gpus = pick("gpus", [4, 8] if nodes == 1 else [2, 4, 4, 8])
    subgroups = torch >= (2, 4)  # Earlier logs do not say which group a line is about.
    tensor = pick("tensor", [1, 1, *(size for size in (2, 4) if subgroups and size <= gpus and size < nodes * gpus)])
    pipeline = pick("pipeline", [1, 1, 1, 2] if subgroups and nodes % 2 == 0 else [1])
    evidence = pick("evidence", _possible_evidence(torch, tensor, pipeline))
    debug = "INFO" if evidence == "coll" else pick("nccl_debug", ["", "WARN", "INFO"])
    return Job(
        torch=torch,
        launcher=launcher,
        layout=layout,
        tee=launcher in TORCHRUN and layout != "log-dir" and pick("tee", [False, True]),
        kill_on_bad_exit=pick("kill_on_bad_exit", [False, True]),
        hosts=_random_hosts(rng, nodes, pick("skew", [0, 0, 0, 3, -210, 3600, -8 * 3600])),
        gpus=gpus,
        tensor=tensor,
        pipeline=pipeline,
        trainer=pick("trainer", ["rank-zero", "every-rank", "megatron", "lightning", "bar"]),
        nccl_debug=debug,
        nccl_files=debug == "INFO" and pick("nccl_files", [False, False, True]),
        network=pick("network", ["IB", "IB", "Socket"]),
        evidence=evidence,
        kernel_logs=pick("kernel_logs", [False, False, False, True]),
        decoys=pick("decoys", [0, 1, 2]),
        steps=pick("steps", {"coll": range(4, 8), "recorder": range(8, 40)}.get(evidence, range(40, 400))),
        timeout=pick("timeout", [600, 600, 1800, 120] if torch >= (2, 2) else [1800]),
        start=pick("start", [_random_start(rng)] * 9 + [datetime(2025, 12, 31, 23, 52)]),
        id=rng.randrange(10_000, 4_000_000),
        script=pick("script", ["train.py", "pretrain.py", "finetune.py", "main.py"]),
        site_packages=rng.choice(["/opt/venv", "/usr/local", "/opt/conda"]) + "/lib/python3.11/site-packages",
    )


def _possible_evidence(torch, tensor, pipeline):
    kinds = ["none", "none", "none", "stacks"]
    if torch >= (2, 2):
        kinds += ["recorder", "recorder"]
    if pipeline == 1:
        kinds.append("coll")
    if pipeline == tensor == 1:
        kinds.append("desync")
    if pipeline == 1 and BUILDS[torch][0] >= (2, 24):
        kinds.append("ras")
    return kinds


def _random_start(rng):
    return datetime(2025, 1, 1) + timedelta(seconds=rng.randrange(500 * 86400))


def _random_hosts(rng, count, skew):
    naming, first, subnet = rng.choice(HOST_NAMES), rng.randrange(1, 60), rng.randrange(1, 250)
    skewed = rng.randrange(count)
    return [
        Host(
            index=index,
            name=naming.format(first + index),
            ip=f"10.{subnet}.0.{first + index}",
            launcher_pid=rng.randrange(2_000, 3_000_000),
            skew=skew if index == skewed else rng.uniform(-0.05, 0.05),
            monotonic=rng.random(),
        )
        for index in range(count)
    ]
