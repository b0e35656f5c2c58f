"""The lines of a very large job under `srun --label`. The simulator is faithful; this is fast."""

from datetime import datetime, timedelta
from functools import cached_property
from random import Random
from string import ascii_lowercase

GPUS = 8
START = datetime(2026, 2, 3, 8, 0, 0)
BUCKETS = [262_144, 6_553_600, 7_340_032, 6_291_456, 8_388_608, 5_242_880, 2_097_152, 1]


class BigJob:
    def __init__(self, size, *, labelled=True):
        self.size, self.rng, self.steps = size, Random(size), 0
        self.culprit = self.rng.randrange(size)
        self.ranks = list(range(size))
        self.labels = [f"{rank:{len(str(size - 1))}}: " if labelled else "" for rank in self.ranks]
        self.processes = [self._process(rank) for rank in self.ranks]
        self.comms = [f"{0x55A000000000 + self.rng.getrandbits(32) * 16:#x}" for _ in self.ranks]

    def _process(self, rank):
        pid = 20_000 + rank // GPUS * 37 + rank % GPUS
        return f"{self.labels[rank]}node{rank // GPUS:04}:{pid}:{pid} [{rank % GPUS}]"

    @staticmethod
    def address(rank):
        return "10.4.{}.{}".format(*divmod(rank // GPUS + 256, 256))

    def clock(self, later=0):
        return START + timedelta(seconds=2 * self.steps + later)

    def start_up(self, rank):
        gpu, peer = rank % GPUS, (rank + 1) % self.size
        comm = f"ncclCommInitRank comm {self.comms[rank]} rank {rank} nranks {self.size} cudaDev {gpu} nvmlDev {gpu} busId {0x19000 + gpu * 0x11000:x} commId 0x91d3c07a5be2f648"
        route = "via P2P/CUMEM" if peer % GPUS else "[send] via NET/IB/1/GDRDMA"
        messages = [
            f"Bootstrap : Using eth0:{self.address(rank)}<0>",
            "Using network IB",
            f"{comm} - Init START",
            *(f"Channel {channel:02}/0 : {rank}[{gpu}] -> {peer}[{peer % GPUS}] {route}" for channel in range(16)),
            f"{comm} - Init COMPLETE",
        ]
        return "".join(f"{self.processes[rank]} NCCL INFO {message}\n" for message in messages)

    def progress(self, rank, now):
        """Its numbers are random, so that the log is no easier to compress than a real one."""
        random = self.rng.random
        return (
            f"{self.labels[rank]}{now},{int(random() * 1000):03} INFO train: step {self.steps} loss {2 + random():.4f} "
            f"lr 2.5e-04 grad_norm {random():.3f} tokens/s {9000 + int(random() * 2000)} memory {60 + random():.1f} GiB\n"
        )

    def novelties(self, rank, now):
        """No two of these lines have one template."""
        name = "".join(self.rng.choices(ascii_lowercase, k=12))
        text = " ".join(self.rng.choices(self.words, k=self.rng.randrange(8, 40)))
        head = f"{self.labels[rank]}{now},000 INFO"
        return f"{head} opened /data/crawl/{name}.tar\n{head} sample: {text}\n{self.progress(rank, now)}"

    @cached_property
    def words(self):
        return ["".join(self.rng.choices(ascii_lowercase, k=self.rng.randrange(2, 10))) for _ in range(20_000)]

    def collectives(self, rank, now):
        head, comm = f"{self.processes[rank]} NCCL INFO AllReduce: opCount", self.comms[rank]
        lines = []
        for count, numel in enumerate(BUCKETS, self.steps * len(BUCKETS)):
            buffer = f"0x7f{self.rng.getrandbits(32):08x}00"
            lines.append(
                f"{head} {count:x} sendbuff {buffer} recvbuff {buffer} count {numel} datatype 7 op 0 root 0 "
                f"comm {comm} [nranks={self.size}] stream 0x55a0c41e7b30\n"
            )
        return "".join(lines) + self.progress(rank, now)

    def step(self, lines_of):
        """One step, as (rank, text) in the order in which they come."""
        self.rng.shuffle(self.ranks)
        now = f"{self.clock():%Y-%m-%d %H:%M:%S}"
        texts = [(rank, lines_of(rank, now)) for rank in self.ranks]
        self.steps += 1
        return texts

    def time_out(self, rank):
        if rank == self.culprit:
            return ""
        now, seq = self.clock(600), self.steps * len(BUCKETS) + 1
        head = f"{self.labels[rank]}[rank{rank}]:[E{now.month}{now:%d %H:%M:%S}.{self.rng.randrange(10**9):09} ProcessGroupNCCL.cpp"
        return (
            f"{head}:629] [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType=ALLREDUCE, NumelIn={BUCKETS[0]}, NumelOut={BUCKETS[0]}, Timeout(ms)=600000) ran for {600_000 + self.rng.randrange(100)} milliseconds before timing out.\n"
            f"{head}:2168] [PG ID 0 PG GUID 0(default_pg) Rank {rank}]  failure detected by watchdog at work sequence id: {seq} PG status: last enqueued work: {seq}, last completed work: {seq - 1}\n"
        )

    def traceback(self, rank, error):
        lines = ["Traceback (most recent call last):"]
        for line, function in enumerate(["<module>", "main", "train", "train_step", "sync_gradients"]):
            lines += [f'  File "/workspace/train.py", line {310 - 47 * line}, in {function}', "    return step(batch)"]
        return "".join(f"{self.labels[rank]}[rank{rank}]: {line}\n" for line in [*lines, *error.split("\n")])

    def out_of_memory(self):
        error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.00 GiB. GPU 0 has a total capacity of 79.11 GiB of which 1.21 GiB is free."
        return self.traceback(self.culprit, error)

    def lose_peer(self, rank):
        if rank == self.culprit:
            return ""
        warning = f"socketProgress: Connection closed by remote peer {self.address(self.culprit)}<41873>"
        error = (
            "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5\n"
            f"ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.\nLast error:\n{warning}"
        )
        warn = f"{self.labels[rank]}\n{self.processes[rank]} misc/socket.cc:50 NCCL WARN {warning}\n"
        return warn + self.traceback(rank, error)
