"""Views of a hanging job: stacks, NCCL's RAS report and PyTorch's desync report."""

import json
from collections import Counter

from tests.simulator.job import dotted
from tests.simulator.printing import nccl, torchrun
from tests.simulator.printing.python import frames


def add_stacks(run, stall, busy_in):
    """A waiting rank stands at its next GPU synchronisation; the others are `busy_in` the given functions."""
    job, as_json = run.job, run.rng.random() < 0.25
    for rank in run.ranks:
        waiting = bool(stall.pending[rank.number])
        stack = frames(job, "train", *(["log_metrics", "synchronize"] if waiting else busy_in))[::-1]
        text = _spy_json(rank, stack, waiting) if as_json else _spy_text(job, rank, stack, waiting)
        run.files[f"stacks/rank{rank.number}.{'json' if as_json else 'txt'}"] = text.encode()


def _short(file):
    return file.split("site-packages/")[-1].removeprefix("/workspace/")


def _spy_text(job, rank, stack, active):
    python = torchrun.python(job)
    lines = [f"Process {rank.pid}: {python} -u {job.script}", f"Python v3.11.9 ({python}3.11)", ""]
    lines.append(f'Thread {rank.pid} ({"active" if active else "idle"}): "MainThread"')
    lines += [f"    {name} ({_short(file)}:{line})" for name, file, line in stack]
    lines += [f'Thread {rank.pid + 190} (idle): "Thread-1"', "    wait (threading.py:331)", "    _bootstrap (threading.py:1002)"]  # fmt: skip
    return "\n".join([*lines, ""])


def _spy_json(rank, stack, active):
    listed = [
        {"name": name, "filename": file, "short_filename": _short(file), "module": None, "line": line, "locals": None}
        for name, file, line in stack
    ]
    thread = {"pid": rank.pid, "thread_id": 140211457632064, "thread_name": "MainThread", "os_thread_id": rank.pid}
    return json.dumps([thread | {"active": active, "owns_gil": False, "frames": listed}], indent=2)


def add_ras_reports(run, stall):
    """Two reports that agree, of every communicator."""
    job, launched = run.job, {}
    for rank in run.ranks:
        calls = stall.history(job, rank.number) + stall.pending[rank.number]
        for group in dict.fromkeys([job.world, *job.groups_of(rank.number).values()]):
            counts = Counter(nccl.OPERATIONS[call.op] for call in calls if call.group == group)
            launched.setdefault(group, {})[rank] = counts
    as_json = job.nccl >= (2, 28, 7) and run.rng.random() < 0.5
    for number in (1, 2):
        text = _ras_json(job, launched, stall.time + 40 * number) if as_json else _ras_text(job, launched)
        run.files[f"ncclras-{number}.{'json' if as_json else 'txt'}"] = text.encode()


def _cuda_number(job):
    major, minor = map(int, job.cuda.split("."))
    return major * 1000 + minor * 10


def _ras_text(job, launched):
    rows, warnings = [], []
    for number, (group, members) in enumerate(launched.items()):
        found = [line for op in ("Broadcast", "AllGather", "AllReduce") for line in _ras_mismatch(op, members)]
        size, hosts = len(members), len({rank.host.ip for rank in members})
        rows.append(
            f"{number:5}{1:10}{hosts:10}{size // hosts:10}{size:10}{size:10}   RUNNING  {'MISMATCH' if found else '    OK'}"
        )
        warnings += [f"#{number}-0 ({nccl.comm_id(job, group):016x}) MISMATCH", *found, ""] if found else []
    nodes, cuda = len(job.hosts), _cuda_number(job)
    return "\n".join(
        [
            f"NCCL version {dotted(job.nccl)} compiled with CUDA {job.cuda}",
            f"CUDA runtime version {cuda}, driver version {cuda}\n",
            "Job summary\n===========\n",
            "  Nodes  Processes         GPUs  Processes     GPUs",
            "(total)   per node  per process    (total)  (total)",
            f"{nodes:7}{job.gpus:11}{1:13}{job.size:11}{job.size:9}\n",
            "Communicators... (0.01s)\n=============\n",
            "Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors",
            "    #  in group  per comm  per node  per comm  in group",
            *rows,
            "\nErrors\n======\n",
            "Warnings\n========\n",
            *warnings,
            "",
        ]
    )


def _ras_mismatch(op, launched):
    camps = Counter(counts[op] for counts in launched.values())
    if len(camps) == 1:
        return
    yield f"  Communicator ranks have different {op} operation counts"
    for count, size in camps.most_common():
        ranks = [rank for rank, counts in launched.items() if counts[op] == count]
        who = [f"GPU {rank.local} managed by process {rank.pid} on node {rank.host.ip}" for rank in ranks]
        if size == 1:
            yield f"  Rank {list(launched).index(ranks[0])} has launched up to operation {count} -- {who[0]}"
            continue
        yield f"  {size} ranks have launched up to operation {count}"
        if size <= min(10, len(launched) / 4):
            yield from (f"  Rank {list(launched).index(rank)} -- {each}" for rank, each in zip(ranks, who, strict=True))


def _ras_communicator(job, group, members):
    status = {"init_state": 0, "async_error": 0, "finalize_called": False, "destroy_flag": False, "abort_flag": False}
    operations = ("Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce")
    ranks = [
        {"rank": index, "host": rank.host.ip, "pid": rank.pid, "cuda_dev": rank.local, "nvml_dev": rank.local}
        | {"status": status, "collective_counts": {op: counts[op] for op in operations}}
        for index, (rank, counts) in enumerate(members.items())
    ]
    return {
        "hash": f"{nccl.comm_id(job, group):#x}",
        "secondary_hash": "0x5f1c2ab07e93d411:0x8c1e44a2b7d09f63",
        "size": len(ranks),
        "ranks_count": len(ranks),
        "missing_ranks_count": 0,
        "ranks": ranks,
        "missing_ranks": [],
    }


def _ras_json(job, launched, time):
    report = {
        "nccl_version": dotted(job.nccl),
        "cuda_runtime_version": _cuda_number(job),
        "cuda_driver_version": _cuda_number(job),
        "timestamp": f"{job.clock(job.hosts[0], time):%Y-%m-%d %H:%M:%S}",
        "communicators_count": len(launched),
        "communicators": [_ras_communicator(job, group, members) for group, members in launched.items()],
        "ras": {"collection_time_sec": 0.01, "timeouts_count": 0},
    }
    return json.dumps(report, indent=2)


def desync_report(stall, rank):
    """For a job whose only group is the world."""
    call = stall.pending[rank.number][0]
    started = {number: calls[0].op for number, calls in stall.pending.items() if calls}
    behind = [number for number in stall.pending if number not in started]
    lines = [
        f" - [{rank.number}] Timeout at collective: {call.op}, #{call.seq}",
        " - To our best knowledge, the lagging/dead/mismatched ranks that caused the desync are:",
        f"   - {behind} finished collective #{call.seq - 1}, but didn't join collective #{call.seq} (count from 1)"
        if behind
        else f"   - {list(started)} joined but didn't finish collective #{call.seq} (count from 1)",
        " - Snapshot of ranks' latest states:",
        *([f"   #{call.seq - 1} finished ranks:", f"     {behind} finished ALLREDUCE"] if behind else []),
        f"   #{call.seq} started ranks:",
    ]
    for op in sorted(set(started.values())):
        lines.append(f"     {[number for number, each in started.items() if each == op]} started {op}")
    return "\n".join(f"\t{line}" for line in lines)
