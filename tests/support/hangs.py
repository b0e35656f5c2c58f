"""Small simulated hangs of four ranks, with whatever last lines and stacks a test gives them."""

from tests.support.jobs import GLOO_TIMEOUT, lines, roll_call, steps, timeouts

LIB = "/venv/lib/python3.11/site-packages/"
STD = "/usr/lib/python3.11/"
RANKS = range(4)
MAIN = ["/w/train.py:main", "/w/train.py:<module>"]
C10D = f"{LIB}torch/distributed/distributed_c10d.py"
BARRIER = [f"{C10D}:barrier"]
BACKWARD = [f"{LIB}torch/autograd/__init__.py:backward"]
LOADER = [f"{STD}selectors.py:select", f"{LIB}torch/utils/data/dataloader.py:_try_get_data"]
WORKER = [f"{LIB}torch/utils/data/_utils/fetch.py:fetch", f"{LIB}torch/utils/data/_utils/worker.py:_worker_loop"]
LIGHTNING = "All distributed processes registered. Starting with 4 processes"
ZERO_3 = "[INFO] [logging.py:96:log_dist] Creating torch.bfloat16 ZeRO stage 3 optimizer"
INTERRUPT = "W0314 09:40:00.120000 9 torch/distributed/elastic/agent/server/api.py:719] Received 2 death signal, shutting down workers"


def limit(at="12:00:00"):
    return f"slurmstepd: error: *** JOB 7 ON node-a CANCELLED AT 2026-03-14T{at} DUE TO TIME LIMIT ***"


def said(rank, *texts, at="08:59:00"):
    return [f"[rank{rank}]:2026-03-14 {at},000 INFO {text}" for text in texts]


def start(trained=True):
    return [*roll_call(RANKS, size=4), *(steps(prefix="[rank0]:") if trained else ())]


def _places(frames):
    """A frame's line follows from the call below it, so that different calls stand at different lines."""
    for callee, frame in zip(["", *frames], frames, strict=False):
        yield *frame.rsplit(":", 1), sum(callee.encode()) % 900 + 1


def thread(frames, name="MainThread"):
    return [f'Thread 1 (idle): "{name}"', *(f"    {function} ({file}:{n})" for file, function, n in _places(frames))]


def dump(rank, frames, *more):
    return lines(f"Process {700 + rank}: python train.py", thread([*frames, *MAIN]), *more)


def loader_worker(*frames):
    return ["Process 990: python train.py", *thread([*frames, *WORKER, *MAIN])]


def raised(rank, frames, error=GLOO_TIMEOUT):
    rows = [f'  File "{file}", line {n}, in {function}' for file, function, n in _places([*frames, *MAIN])]
    prefix = "" if rank is None else f"[rank{rank}]: "
    return [prefix + line for line in ["Traceback (most recent call last):", *rows[::-1], error]]


def absent(*last_lines, frames=None, more=(), rank=2, trained=True, earlier=()):
    """The others time out in a barrier."""
    log = lines(start(trained), earlier, *last_lines, timeouts([r for r in RANKS if r != rank], size=1))
    return {"job.log": log} | ({f"stack.rank{rank}.txt": dump(rank, frames, *more)} if frames else {})


def apart(frames, others=BARRIER, rank=0, *, printed=()):
    """One rank times out at those frames, and the rest at others."""
    return lines(start(), printed, *(raised(r, frames if r == rank else others) for r in RANKS))


def connected(hosts=("a", "a"), via="P2P/IPC"):
    """Two ranks, as far as NCCL's `Init COMPLETE`."""
    for rank, host in enumerate(hosts):
        head = f"{host}:{70 + rank}:{80 + rank} [{rank}] NCCL INFO"
        comm = f"{head} comm 0x5{rank} rank {rank} nranks 2 cudaDev {rank} busId {rank + 1}a000 commId 0x7b - Init"
        yield from [f"{comm} START", f"{head} Channel 00/0 : {rank}[0] -> {1 - rank}[1] via {via}", f"{comm} COMPLETE"]
