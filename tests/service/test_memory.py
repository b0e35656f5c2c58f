"""History, failures seen before and blamed hosts, from real logs and through HTTP."""

import pytest

from tests.service.jobs import address, bearer, in_year, out_of_memory, refusal
from tests.support.jobs import sample_files
from tests.support.server import DIAGNOSES


def test_a_failure_is_recognised_on_other_ranks(server):
    def seen(rank, step):
        answer = server.upload(out_of_memory(rank, step), name="pretrain").json()
        found = server.http.get(address(answer, "/seen-before")).json()
        return found["times"], found["same_step"], found["retry_will_not_help"], len(found["others"])

    assert [seen(0, 3), seen(1, 4), seen(2, 4)] == [(1, 1, False, 0), (2, 1, False, 1), (3, 2, True, 2)]


def test_a_host_that_keeps_failing_is_listed_for_sbatch(server):
    server.upload(in_year(2027, "gpu-hardware-fault"))
    first = server.upload(in_year(2027, "gpu-hardware-fault"), tags="a100").json()
    host = first["report"]["verdict"]["culprit_hosts"][0].partition(".")[0]
    assert server.http.get("/api/v1/hosts").json()["exclude"] == ""
    second = server.upload(in_year(2028, "gpu-hardware-fault")).json()
    blamed = server.http.get("/api/v1/hosts").json()
    assert blamed["exclude"] == host
    assert [entry["id"] for entry in blamed["hosts"][0]["diagnoses"]] == [second["id"], first["id"]]

    chosen = {"host": host, "cause": "gpu-hardware-fault", "tag": "a100", "name": "", "since": first["created_at"][:10]}
    (entry,) = server.http.get(DIAGNOSES, params=chosen).json()["diagnoses"]
    assert (entry["id"], entry["verdict"]) == (first["id"], first["report"]["verdict"])
    assert "delete_token" not in entry

    server.http.post(address(second, "/resolution"), json={"cause": "cuda-oom"}, headers=bearer(second["delete_token"]))
    assert server.http.get("/api/v1/hosts").json()["exclude"] == ""


def counts(answer):
    seen = answer.json()["seen_before"]
    return seen["times"], seen["same_job"], seen["retry_will_not_help"], seen["sent_before"]


def test_one_log_sent_twice_is_one_failure_whatever_comes_with_it(server):
    files = sample_files("rank-absent")
    sent = [files, files, files | {"dmesg.txt": b"[1.0] NVRM: loading\n"}]
    assert [counts(server.upload(each, name="twice")) for each in sent] == [
        (1, 1, False, False),
        *[(1, 1, False, True)] * 2,
    ]


def test_unnamed_jobs_are_not_one_job(server):
    answers = [server.upload(in_year(year, "rank-exception")) for year in (2027, 2028, 2029)]
    assert counts(answers[-1]) == (3, 1, False, False)
    assert "2 other jobs failed the same way." in server.http.get(address(answers[-1].json(), "?format=text")).text


@pytest.mark.parametrize("sample", ["job-cancelled", "node-failure", "time-limit"])
def test_a_retry_is_never_called_useless_where_it_is_the_cure(server, sample):
    answers = [server.upload(in_year(year, sample), name=sample) for year in (2027, 2028, 2029)]
    assert counts(answers[-1]) == (3, 3, False, False)


def test_a_good_run_between_failures_shows_that_a_retry_can_help(server):
    def fail(year):
        return counts(server.upload(in_year(year, "loss-nan"), name="flaky"))[2]

    assert [fail(2027), fail(2028)] == [False, True]
    assert server.upload(sample_files("healthy"), name="flaky").json()["report"]["verdict"]["cause"] == "healthy"
    assert not fail(2029)


def test_samples_from_the_home_page_are_not_remembered(server):
    before = server.http.get("/api/v1/hosts").json()
    for _ in range(2):
        id = server.http.post("/samples/gpu-hardware-fault").headers["Location"].removeprefix("/d/")
        assert server.http.get(address(server.settled(id), "/seen-before")).json()["times"] == 1
    assert server.http.get("/api/v1/hosts").json() == before


def test_a_mistaken_filter_is_named(server):
    response = server.http.get(DIAGNOSES, params={"since": "yesterday"})
    assert refusal(response) == (422, "invalid-field") and "since" in response.text
