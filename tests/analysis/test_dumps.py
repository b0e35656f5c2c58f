"""Flight Recorder dumps, stacks, RAS reports and sacct, alone or beside logs."""

import json
import pickle

import pytest

from tests.support.jobs import lines, report_of, steps, verdict_of

FRAMES = [
    {"name": "all_reduce", "filename": "/v/site-packages/torch/distributed/distributed_c10d.py", "line": 9},
    {"name": "sync", "filename": "/w/train.py", "line": 41},
]


def entry(sequence, done, name="nccl:all_reduce", dtype="Float", state="scheduled"):
    return {
        "record_id": 5000 + sequence,
        "pg_id": 0,
        "process_group": ("0", "default_pg"),
        "collective_seq_id": sequence,
        "profiling_name": name,
        "input_sizes": [[4]],
        "input_dtypes": [dtype],
        "state": "completed" if done else state,
        "retired": done,
        "frames": FRAMES,
    }


def dump(*last):
    config = {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2, 3]"}}
    return {
        "version": "2.10",
        "pg_config": config,
        "entries": [entry(number, True) for number in range(30, 50)] + list(last),
    }


def oldest_schema(data):
    renamed = {"collective_seq_id": "seq_id"}
    dropped = ("process_group", "input_dtypes", "record_id")
    return [
        {renamed.get(key, key): value for key, value in item.items() if key not in dropped} for item in data["entries"]
    ]


ENCODINGS = {
    "pickle": lambda data: pickle.dumps(data, 2),
    "json": json.dumps,
    "2.2": lambda data: pickle.dumps(oldest_schema(data), 2),
}


def job(odd, usual=None, encode=ENCODINGS["pickle"], name="trace_rank_{}"):
    usual = usual or dump(entry(50, False))
    return {name.format(rank): encode(odd if rank == 2 else usual) for rank in range(4)}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["trace_rank_{}", "node3/fr.{}.pkl", "rank{}/dump"])
def test_an_absent_rank_is_found_in_any_schema_under_any_name(encoding, name):
    report = report_of(job(dump(), encode=ENCODINGS[encoding], name=name))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [2])
    assert report.findings[0].evidence[0].line is None
    assert "sync (train.py:41)" in report.findings[0].evidence[1].note


@pytest.mark.parametrize("odd", [entry(50, False, dtype="Half"), entry(50, False, name="nccl:broadcast")])
def test_a_mismatch_of_type_or_operation(odd):
    assert verdict_of(job(dump(odd))) == ("collective-mismatch", [2])


def test_a_gpu_that_never_reached_what_its_peers_started():
    files = job(dump(entry(50, False)), dump(entry(50, False, state="started")))
    assert verdict_of(files) == ("rank-absent", [2])


@pytest.mark.parametrize(
    "content",
    [b"", b"\x80\x02}q\x00(X", pickle.dumps({"pg_config": {}, "entries": []}, 2), pickle.dumps({"pg_config": 3}, 2)],
)
def test_an_empty_or_corrupt_dump_makes_its_rank_only_a_suspect(content):
    verdict = report_of(job(dump()) | {"trace_rank_2": content}).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == ([], [2])


def py_spy_json(pid, function):
    frames = [
        {"name": function, "filename": "/w/train.py", "line": len(function)},
        {"name": "<module>", "filename": "/w/train.py", "line": 90},
    ]
    return json.dumps([{"pid": pid, "thread_name": "MainThread", "active": True, "owns_gil": False, "frames": frames}])


def test_stacks_are_joined_to_ranks_by_pid_and_the_odd_one_is_shown_at_its_own_code():
    files = {
        f"spy{chr(97 + rank)}.json": py_spy_json(70 + rank, "read_shard" if rank == 1 else "log_loss")
        for rank in range(4)
    }
    report = report_of(
        files | {"job.log": lines(f"ready rank={rank} world_size=4 pid={70 + rank}" for rank in range(4))}
    )
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [1])
    assert [camp.label for camp in report.findings[0].comparison.camps if camp.odd] == ["read_shard (train.py:10)"]


def ras_json(counts, missing=()):
    def rank(number):
        return {"rank": number, "host": "10.0.0.1", "pid": 70 + number, "cuda_dev": number}

    present = [rank(number) | {"collective_counts": {"AllReduce": count}} for number, count in counts.items()]
    communicator = {"hash": "0xab", "size": 4, "ranks": present, "missing_ranks": list(map(rank, missing))}
    return json.dumps({"communicators_count": 1, "communicators": [communicator]})


def test_ras_counts_blame_a_rank_only_when_they_do_not_move():
    first = ras_json({0: 9, 1: 9, 2: 8, 3: 9})
    assert verdict_of({"a.json": first, "b.json": first}) == ("rank-absent", [2])
    assert verdict_of({"a.json": first, "b.json": ras_json({0: 20, 1: 20, 2: 19, 3: 20})}) == ("inconclusive", [])
    assert verdict_of({"a.json": first})[1] == []


def test_ras_json_that_lacks_a_comma_is_read():
    whole = json.loads(ras_json({0: 9, 1: 9, 2: 9}, missing=[3]))
    whole["communicators"][0]["missing_ranks"][0] = {"rank": 3, "host": "10.0.0.1", "pid": 73, "nvml_dev": 3, "status": {"considered_dead": True}}  # fmt: skip
    written = json.dumps(whole, indent=2).replace('"nvml_dev": 3,', '"nvml_dev": 3')
    assert verdict_of({"a.json": written}) == ("peer-lost", [3])


def test_a_rank_that_does_not_answer_ras_is_lost():
    assert verdict_of({"a.json": ras_json({0: 9, 1: 9, 2: 9}, missing=[3])}) == ("peer-lost", [3])


@pytest.mark.parametrize(
    ("state", "cause"),
    [("OUT_OF_MEMORY", "host-oom"), ("NODE_FAIL", "node-failure"), ("TIMEOUT", "time-limit"), ("COMPLETED", "healthy")],
)
def test_sacct_says_how_this_job_ended_and_not_another(state, cause):
    rows = lines("JobID|State|ExitCode", f"4242|{state}|0:0", "4250|FAILED|1:0")
    assert verdict_of({"slurm-4242.out": lines(steps()), "sacct.txt": rows})[0] == cause
