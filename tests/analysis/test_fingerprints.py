"""One bug has one fingerprint wherever it strikes, and two bugs have two."""

import re

import pytest

from tests.support.jobs import START, all_but, lines, report_of, sample_files, steps, timeouts, traceback


def fingerprint(*log):
    return report_of(lines(*log)).verdict.fingerprint


def stuck(rank, function, call, line=31):
    dump = [
        f"Process {4000 + rank}: python train.py --rank {rank}",
        f'Thread {4000 + rank} (idle): "MainThread"',
        f"    {call}",
        f"    {function} (train.py:{line})",
        "    <module> (train.py:90)",
    ]
    log = lines(START, timeouts(all_but(rank)))
    verdict = report_of({"job.log": log, f"pyspy_rank{rank}.txt": lines(dump)}).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("rank-absent", [rank])
    return verdict.fingerprint


def test_a_hang_is_known_by_where_its_culprit_is():
    request, lock = ("ask_service", "recv_into (socket.py:706)"), ("take_lock", "acquire (filelock/_api.py:338)")
    assert stuck(3, *request) == stuck(5, *request, line=32) != stuck(3, *lock)


def test_an_error_is_known_by_its_type_its_words_and_its_function():
    def raised(error, rank=1, function="collate"):
        return fingerprint(steps(), traceback(error, rank, function))

    missing = "FileNotFoundError: [Errno 2] No such file or directory: '/data/shard-{}.tar'"
    assert raised(missing.format(17)) == raised(missing.format(940), rank=6)
    others = [raised(missing.format(17), function="resume"), raised("KeyError: 'labels'"), raised("KeyError: 'mask'")]
    assert len({raised(missing.format(17)), *others, ""}) == 5


def test_a_message_that_says_little_is_known_by_its_statement_or_its_next_line():
    bare = lines(steps(), traceback("AssertionError", 1))
    assert (
        len({fingerprint(bare.replace("work()", each)) for each in ("assert len(batch)", "assert exists(path)")}) == 2
    )
    loading = traceback("RuntimeError: Error(s) in loading state_dict for GPT:", 1)
    faults = ('Missing key(s) in state_dict: "head.weight".', "size mismatch for wte.weight: copying a param")
    assert len({fingerprint(steps(), loading, f"[rank1]: \t{fault}") for fault in faults}) == 2


def test_an_interrupt_a_hangup_and_an_eviction_are_three_failures():
    said = "W0314 09:00:00.000000 7 torch/distributed/elastic/agent/server/api.py:719] Received {} death signal, shutting down workers"
    assert len({fingerprint(START, said.format(signal)) for signal in (1, 2, 15)}) == 3


def test_a_rank_that_is_absent_for_no_known_reason_claims_no_repeat():
    verdict = report_of(lines(START, timeouts(all_but(3)))).verdict
    assert (verdict.cause, verdict.fingerprint) == ("rank-absent", "")


@pytest.mark.parametrize("name", ["rank-exception", "collective-mismatch", "cuda-oom", "gpu-hardware-fault"])
def test_it_survives_an_edit_and_another_year(name):
    def edited(data):
        data = re.sub(rb'(?<=", line )\d+', lambda number: b"%d" % (int(number[0]) + 7), data)
        return re.sub(rb"\b20\d\d(?=-\d\d-\d\d)", b"2031", data)

    files = sample_files(name)
    found = {report_of(each).verdict.fingerprint for each in (files, {n: edited(data) for n, data in files.items()})}
    assert len(found - {""}) == len(found) == 1
