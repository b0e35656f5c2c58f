"""Flight Recorder dumps, in the schema of the job's PyTorch."""

import json
import pickle
from datetime import UTC

from tests.simulator.job import dotted
from tests.simulator.printing.python import frames
from tests.simulator.program import POINT_TO_POINT

SCHEMAS = {(2, 9): "2.10", (2, 8): "2.9", (2, 5): "2.4", (2, 4): "2.1", (2, 3): "1.4"}
NAMES = {"ALLREDUCE": "all_reduce", "BROADCAST": "broadcast", "ALLGATHER": "all_gather", "_ALLGATHER_BASE": "_all_gather_base"}  # fmt: skip


def add_dumps(run, stall, ranks):
    job = run.job
    capacity = run.rng.choice([2000, 50, 20])
    as_json = job.torch >= (2, 5) and run.rng.random() < 0.25
    prefix = "comm_lib_trace_rank_" if job.torch >= (2, 9) else "nccl_trace_rank_"
    for rank in ranks:
        content = dump(job, rank, stall, capacity)
        name = f"traces/{prefix}{rank.number}"
        if as_json:
            run.files[f"{name}.json"] = json.dumps(_for_json(content)).encode()
        else:
            run.files[name] = pickle.dumps(content, protocol=2)


def dump(job, rank, stall, capacity):
    done, pending = stall.history(job, rank.number), stall.pending[rank.number]
    entries = [
        entry
        for record, call in list(enumerate(done + pending))[-capacity:]
        for entry in _as_recorded(
            job, _entry(job, rank, record, call, stall.time + min(record - len(done), 0) * 0.1, record < len(done))
        )
    ][-capacity:]
    if job.torch < (2, 3):
        return entries
    groups = dict.fromkeys([job.world, *job.groups_of(rank.number).values()])
    content = {
        "version": next(schema for since, schema in SCHEMAS.items() if job.torch >= since),
        "entries": entries,
        "pg_config": {
            str(group.guid): {"name": str(group.guid), "desc": group.desc, "ranks": str(list(group.members))}
            for group in groups
        },
    }
    if job.torch >= (2, 5):
        content["pg_status"] = {str(group.local_id): _status(group, done, pending) for group in groups}
    if job.torch >= (2, 8):
        content["comm_lib_version" if job.torch >= (2, 9) else "nccl_version"] = dotted(job.nccl)
    return content


def _as_recorded(job, entry):
    """A batch's transfers never get a state. Its closing entry does, and passes for a collective."""
    if not (job.batches_transfers and entry["is_p2p"]):
        return [entry]
    closing = {"profiling_name": "nccl:coalesced", "is_p2p": False, "input_sizes": [], "output_sizes": []}
    return [entry | {"state": "scheduled", "retired": False, "time_discovered_completed_ns": None}, entry | closing]


def _status(group, done, pending):
    def last(calls):
        return max((call.seq for call in calls if call.group == group), default=-1)

    return {
        "last_enqueued_collective": last(done + pending),
        "last_started_collective": -1,
        "last_completed_collective": last(done),
    }


def _entry(job, rank, record, call, time, completed):
    created = int(job.clock(rank.host, time).replace(tzinfo=UTC).timestamp() * 1e6)
    stack = reversed(frames(job, "train", call.site))
    entry = {
        "pg_id": call.group.local_id,
        "profiling_name": f"nccl:{_name(rank, call)}",
        "input_sizes": [[call.sizes[0]]],
        "output_sizes": [[call.sizes[1]]],
        "state": "completed" if completed else "scheduled",
        "retired": completed,
        "frames": [{"name": name, "filename": file, "line": line} for name, file, line in stack],
    }
    if job.torch < (2, 3):
        return entry | {"seq_id": call.seq, "time_created_us": created}
    entry |= {
        "record_id": record,
        "op_id": call.seq,
        "time_created_ns": created * 1000,
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": (created + 90_000) * 1000 if completed else None,
    }
    if job.torch < (2, 4):
        return entry | {"seq_id": call.seq}
    is_p2p = call.op in POINT_TO_POINT
    entry |= {
        "process_group": (str(call.group.guid), call.group.desc),
        "collective_seq_id": 0 if is_p2p else call.seq,
        "p2p_seq_id": call.seq if is_p2p else 0,
        "is_p2p": is_p2p,
        "input_dtypes": [call.dtype],
        "output_dtypes": [call.dtype],
    }
    if job.torch >= (2, 5):
        entry["timeout_ms"] = job.timeout * 1000
    if job.torch >= (2, 8):
        entry |= {"thread_id": "140211457632064", "thread_name": "python"}
    return entry


def _name(rank, call):
    if call.op not in POINT_TO_POINT:
        return NAMES[call.op]
    me = call.group.members.index(rank.number)
    return f"send {me}->{1 - me}" if call.op == "SEND" else f"recv {me}<-{1 - me}"


def _for_json(content):
    """JSON has no frames, writes an unknown time as 0, and its counters are strings."""
    entries = [
        {key: 0 if value is None else value for key, value in entry.items() if key != "frames"}
        for entry in content["entries"]
    ]
    status = {group: {key: str(seq) for key, seq in each.items()} for group, each in content["pg_status"].items()}
    return content | {"entries": entries, "pg_status": status}
