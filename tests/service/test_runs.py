"""Several uploads in one diagnosis."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.jobs import BINARY, address, bearer, file_names, out_of_memory, refusal, steps, verdict


@pytest.fixture
def run():
    return secrets.token_hex()


def waiting(rank):
    """What a rank of a job of four prints while rank 3 is away."""
    return (
        f"ranklane: rank={rank} local_rank=0 world_size=4 pid=10{rank} host=node{rank}\n".encode()
        + steps([rank])
        + (
            f"[rank{rank}]:[E102 03:14:05.000000000 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation timeout: "
            "WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=4, NumelOut=4, Timeout(ms)=600000) ran for 600004 milliseconds before timing out.\n"
        ).encode()
    )


def analyses(server):
    return server.log.count('"outcome": "done"')


def test_parts_join_and_silence_is_blamed_only_when_all_have_come(server, run):
    silent = b"ranklane: rank=3 local_rank=0 world_size=4 pid=103 host=node3\n" + steps([3])
    files = {f"node{rank}.log": waiting(rank) for rank in range(2)} | {"node3.log": silent}
    first = server.upload(files, run=run, parts=2, tags="a", exit_code=0).json()
    assert (first["partial"], first["parts_received"], verdict(first)[1]) == (True, 1, [])
    last = server.upload({"node2.log": waiting(2)}, run=run, parts=2, tags="b", exit_code=1, expires_in="1s").json()
    assert (last["url"], last["partial"], verdict(last)) == (first["url"], False, ("rank-absent", [3]))
    assert (last["tags"], last["exit_code"], last["expires_at"]) == (["a", "b"], 1, None)
    assert "delete_token" in first and "delete_token" not in last


def test_a_burst_of_parts_is_analysed_once(server, run):
    before = analyses(server)
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda rank: server.upload({"out.log": steps([rank])}, run=run, parts=8).json(), range(8))
        answers = list(sent)
    assert len({answer["id"] for answer in answers}) == 1
    assert sum("delete_token" in answer for answer in answers) == 1
    assert [len(set(file_names(answer))) for answer in answers] == [8] * 8
    server.upload(steps([0]))  # Once this is done, the log has the run's line.
    assert analyses(server) - before in (1, 2)


def test_a_repeated_part_counts_once(server, run):
    for _ in range(2):
        answer = server.upload(steps([0]), run=run, parts=2, wait=0, headers={"Idempotency-Key": "node0"}).json()
    assert (answer["parts_received"], answer["partial"]) == (1, True)


def test_a_part_sent_twice_with_no_key_does_not_stand_in_for_another(server, run):
    server.upload({"node0.log": steps([0])}, run=run, parts=2, wait=0)
    answer = server.upload({"node0.log": steps([0])}, run=run, parts=2, exit_code=1, wait=0).json()
    assert (answer["parts_received"], answer["partial"], answer["exit_code"]) == (1, True, 1)
    assert "delete_token" not in answer


def test_a_longer_copy_replaces_the_shorter_and_notes_decide_nothing(server):
    first = server.upload({"job.log": steps([0])}).json()
    more = [
        ("files", ("job.log", steps([0]) + out_of_memory())),
        ("files", ("train.py", b'print("Training complete")')),
    ]
    answer = server.http.post(address(first, "/files"), files=more, headers=bearer(first["delete_token"])).json()
    assert (file_names(answer), verdict(answer)) == (["job.log (2)"], ("cuda-oom", [2]))
    assert {problem["name"] for problem in answer["report"]["file_problems"]} == {"job.log", "train.py"}


def test_an_empty_part_is_refused_but_has_come(server, run):
    first = server.upload(out_of_memory(), run=run, parts=2, wait=0).json()
    assert refusal(server.upload({"node1.log": b""}, run=run, parts=2)) == (422, "unusable-input")
    answer = server.settled(first["id"])
    assert (answer["partial"], verdict(answer)) == (False, ("cuda-oom", [2]))
    assert [problem["name"] for problem in answer["report"]["file_problems"]] == ["node1.log"]


def test_the_delete_token_goes_to_the_first_part_that_is_not_refused(server, run):
    assert refusal(server.upload(BINARY, run=run, parts=2)) == (422, "unusable-input")
    assert server.upload(out_of_memory(), run=run).json()["delete_token"]


def test_the_owner_can_add_logs(server):
    first = server.upload({"a.log": steps([0])}).json()
    more, owner = {"files": ("b.log", out_of_memory())}, bearer(first["delete_token"])
    assert refusal(server.http.post(address(first, "/files"), files=more)) == (403, "forbidden")
    answer = server.http.post(address(first, "/files"), files=more, headers=owner).json()
    assert (answer["url"], file_names(answer), verdict(answer)) == (first["url"], ["a.log", "b.log"], ("cuda-oom", [2]))
    assert refusal(server.http.post(address(first, "/files"), content=BINARY, headers=owner)) == (422, "unusable-input")
    assert verdict(server.settled(first["id"])) == ("cuda-oom", [2])


def test_a_deleted_run_starts_anew(server, run):
    first = server.upload(steps([0]), run=run, wait=0).json()
    server.http.delete(address(first), headers=bearer(first["delete_token"])).raise_for_status()
    second = server.upload(steps([1]), run=run, parts=1).json()
    assert second["id"] != first["id"] and second["delete_token"] and second["parts_received"] == 1
