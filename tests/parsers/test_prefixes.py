"""What prefixes and timestamps are read as."""

import pytest

from parsers.lines import Stamp
from parsers.parse import Parser
from parsers.sources import Intake, read_documents
from tests.support.jobs import inputs_of

FIELDS = ["rank", "local_rank", "task", "mpi_rank", "node", "name", "worker_pid", "host", "pid", "said_rank"]


def lines_of(text):
    intake = Intake()
    return Parser(read_documents(inputs_of({"log": text}), intake), intake).parsed().lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            " 1: [default3]:[rank11]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616] [Rank 3] x",
            {"task": 1, "local_rank": 3, "rank": 11},
        ),
        ("[rank1]:[rank9]: x", {"local_rank": 1, "rank": 9}),
        ("P1 12: x", {"task": 12}),
        ("[1,5]<stderr>:x", {"mpi_rank": 5}),
        ("[job@1,5][n1:77]<stdout>: x", {"mpi_rank": 5}),
        ("[1,mpirank:5,algo-2]<stdout>:x", {"mpi_rank": 5, "node": "algo-2"}),
        ("worker-18: 10.0.0.1: x", {"node": "10.0.0.1"}),
        ("[pod/bert-1/pytorch] 2024-04-15T13:26:31.873383756Z [rank4]: x", {"node": "bert-1", "rank": 4}),
        ("2026-01-02T03:04:05.000000Z 01O [default2]:x", {"local_rank": 2}),
        ("\x1b[36m(Worker pid=12, ip=10.0.0.2)\x1b[0m x", {"name": "Worker", "worker_pid": 12, "node": "10.0.0.2"}),
        ("(Worker_DP0_TP3 pid=9) INFO 08-20 11:57:51 [a.py:1] x", {"name": "Worker_DP0_TP3", "worker_pid": 9}),
        ("[2026-03-11 12:26:04 DP1 TP2] x", {"name": "DP1 TP2"}),
        ("(worker1, rank=1, pid=27, ip=10.1.0.4) [rank4]: x", {"node": "worker1", "rank": 4}),
        ("3: n1:77:80 [2] NCCL INFO x", {"task": 3, "host": "n1", "pid": 77}),
        ("12.5s\t7\t<odd> [default1]:[rank5]: x", {"local_rank": 1, "rank": 5}),
        ("2026-01-02 03:04:05 | RANK=2 | x", {"said_rank": 2}),
        ("[rank: 3] Seed set to 1", {"said_rank": 3}),
        ("local_rank=1, lora rank 64, waiting for rank 2", {}),
        ("[E ProcessGroupNCCL.cpp:475] [Rank 3] Watchdog x", {}),
        ("wandb: x", {}),
    ],
)
def test_speaker(text, expected):
    (line,) = lines_of(text)
    assert {field: value for field in FIELDS if (value := getattr(line.speaker, field)) is not None} == expected


@pytest.mark.parametrize(
    ("text", "stamp"),
    [
        ("[rank0]:[W225 01:02:03.903881913 a.cpp:1] x", Stamp(None, 2, 25, 3723)),
        ("E1103 01:02:03.000001 77 a.py:1] x", Stamp(None, 11, 3, 3723)),
        ("I20261103 01:02:03.000001 77 a.cc:1] x", Stamp(2026, 11, 3, 3723)),
        ("[2026-11-03 01:02:03,456] x", Stamp(2026, 11, 3, 3723)),
        ("2026-11-03T01:02:03.4+02:00 2026-11-03 09:00:00 x", Stamp(2026, 11, 3, 3723, 7200)),
        ("11/03/2026 01:02:03 - INFO - x", Stamp(2026, 11, 3, 3723)),
        ("23/03/2026 01:02:03 x", Stamp(2026, 3, 23, 3723)),
        ("(Worker pid=9) INFO 11-03 01:02:03 x", Stamp(None, 11, 3, 3723)),
        ("Nov  3 01:02:03 n1 kernel: x", Stamp(None, 11, 3, 3723)),
        ("[Tue Nov  3 01:02:03 2026] x", Stamp(2026, 11, 3, 3723)),
        ("[01:02:03] x", Stamp(None, None, None, 3723)),
        ("resuming from the run of 2026-11-03 01:02:03", None),
        ("saved /runs/2026-11-03_01:02:03", None),
        ("2026-13-45 01:02:03 x", None),
    ],
)
def test_stamp(text, stamp):
    assert lines_of(text)[0].stamp == stamp


def test_what_follows_a_progress_bar_or_another_rank_is_its_own_line_under_the_same_label():
    found = lines_of(
        "2: \r 10%|█| 1/10 [00:01<00:09,  1.0it/s][rank5]: KeyError: 1\n3: [rank 0] loss 2.5[rank 1] loss 2.6\n"
    )
    seen = [(line.number, line.speaker.task, line.speaker.rank, line.speaker.said_rank) for line in found]
    assert seen == [(1, 2, None, None), (1, 2, 5, None), (2, 3, None, 0), (2, 3, None, 1)]
