import gzip
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.jobs import BINARY, address, bearer, file_names, out_of_memory, refusal, stored_files, verdict
from tests.support.archives import tar_gz
from tests.support.server import DIAGNOSES, ROOT, Server

OOM = ("cuda-oom", [2])


def test_an_upload_is_answered_with_its_report_and_link(server):
    response = server.upload(out_of_memory())
    answer = response.json()
    assert (response.status_code, answer["status"], verdict(answer)) == (201, "done", OOM)
    assert re.fullmatch("[0-9a-f]{32}", answer["id"])
    assert answer["url"] == f"{server.url}/d/{answer['id']}"
    assert response.headers["Ranklane-Delete-Token"] == answer.pop("delete_token")
    read = server.http.get(response.headers["Location"])
    assert read.json() == answer
    assert "Ranklane-Delete-Token" not in read.headers
    assert server.http.get(answer["url"]).status_code == 200


def test_without_waiting_the_answer_is_202_and_has_no_report(server):
    response = server.upload(out_of_memory(), wait=0, run=secrets.token_hex())
    answer = response.json()
    assert (response.status_code, answer["status"], answer["progress"]["stage"]) == (202, "pending", "queued")
    assert "report" not in answer and answer["delete_token"]
    assert server.http.get(address(answer)).headers["Retry-After"]
    assert answer["url"] in server.http.get(address(answer, "?format=text")).text
    assert verdict(server.settled(answer["id"])) == OOM
    assert "report" not in server.http.get(address(answer, "?report=false")).json()


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (out_of_memory(), {"Content-Type": "application/x-www-form-urlencoded"}),  # What curl --data-binary sends.
        (out_of_memory(), {"Content-Type": "application/json"}),
        (gzip.compress(out_of_memory()), {"Content-Encoding": "gzip"}),
        (iter([out_of_memory()[:100], out_of_memory()[100:]]), {}),
    ],
    ids=["curl", "mislabelled", "compressed", "chunked"],
)
def test_a_raw_body(server, body, headers):
    answer = server.http.post(f"{DIAGNOSES}?filename=slurm-1.out", content=body, headers=headers).json()
    assert (verdict(answer), file_names(answer)) == (OOM, ["slurm-1.out"])


def test_more_files_than_starlette_takes(server):
    files = {f"node{number}/out.log": b"[rank0]: step 1\n" for number in range(1500)} | {"é.log": out_of_memory()}
    answer = server.upload(files).json()
    assert (verdict(answer), file_names(answer)) == (OOM, list(files))


def test_a_longer_paste_than_starlette_takes(server):
    paste = "loading shards\r\n" * 200_000 + out_of_memory().decode()
    answer = server.http.post(DIAGNOSES, files={"text": (None, paste), "files": ("", b""), "name": (None, "")}).json()
    assert (verdict(answer), file_names(answer), answer["name"]) == (OOM, ["pasted.log"], None)


def test_two_files_of_one_name_both_count(server):
    answer = server.http.post(
        DIAGNOSES, files=[("files", ("out", b"hello\n")), ("files", ("out", out_of_memory()))]
    ).json()
    assert (verdict(answer), file_names(answer)) == (OOM, ["out", "out (2)"])


@pytest.mark.parametrize("where", ["params", "data"])
def test_what_an_upload_says_of_itself_is_shown(server, where):
    said = {"name": "pretrain-7b", "tags": ["nightly,h100", "main"], "exit_code": 137, "ci_url": "https://ci.example/7"}
    answer = server.http.post(DIAGNOSES, files={"files": ("job.log", out_of_memory())}, **{where: said}).json()
    assert {name: answer[name] for name in said} == said | {"tags": ["h100", "main", "nightly"]}
    page = server.http.get(answer["url"]).text
    assert all(text in page for text in ("pretrain-7b", "nightly", "137", "https://ci.example/7"))


def test_an_exit_code_rules_out_healthy(server):
    healthy = ROOT / "sample_logs/healthy/logs"
    assert verdict(server.upload(healthy, exit_code=0).json())[0] == "healthy"
    assert verdict(server.upload(healthy, exit_code=1).json())[0] != "healthy"


@pytest.mark.parametrize(("format", "kind"), [("text", "text/plain"), ("markdown", "text/markdown")])
def test_prose_has_the_verdict_and_the_link_but_not_the_token(server, format, kind):
    for response in (
        server.upload(out_of_memory(), format=format),
        server.upload(out_of_memory(), headers={"Accept": kind}),
    ):
        assert response.headers["Content-Type"] == f"{kind}; charset=utf-8"
        assert "Rank 2" in response.text and f"{server.url}/d/" in response.text
        assert response.headers["Ranklane-Delete-Token"] not in response.text


@pytest.mark.parametrize(
    ("sent", "expected", "says"),
    [
        ({}, (400, "nothing-sent"), "Nothing was sent"),
        ({"files": {"name": (None, "job")}}, (400, "nothing-sent"), "Nothing was sent"),
        ({"files": {"files": ("a.log", b"")}}, (422, "unusable-input"), "a.log: it is empty"),
        ({"files": {"text": (None, " \n")}}, (422, "unusable-input"), "it is empty"),
        ({"files": {"files": ("a.bin", BINARY)}}, (422, "unusable-input"), "a.bin: it is binary data"),
        ({"files": {"log": (None, "step 1")}}, (422, "invalid-field"), "log: there is no such field"),
        ({"files": {"name": (None, "x" * 70_000)}}, (422, "invalid-field"), "fields other than files"),
        ({"files": {"files": ("a", b"x"), "exit_code": (None, "one")}}, (422, "invalid-field"), "exit_code"),
        ({"content": b"x", "params": {"wait": "nan"}}, (422, "invalid-field"), "wait"),
        ({"content": b"x", "params": {"format": "xml"}}, (422, "invalid-field"), "format"),
        ({"content": b"x", "params": {"parts": 2}}, (422, "invalid-field"), "`run`"),
        ({"content": b"x", "params": {"expires_in": "soon"}}, (422, "invalid-field"), "7d"),
        ({"content": b"x", "params": {"ci_url": "javascript:alert(1)"}}, (422, "invalid-field"), "ci_url"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, (400, "bad-request"), "boundary"),
        (
            {
                "content": b'--b\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\nstep 1',
                "headers": {"Content-Type": "multipart/form-data; boundary=b"},
            },
            (400, "bad-request"),
            "cut short",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(server, sent, expected, says):
    before = stored_files(server), server.http.get(DIAGNOSES).json()["total"]
    response = server.http.post(DIAGNOSES, **sent)
    assert refusal(response) == expected
    assert says in response.json()["error"]["message"]
    assert (stored_files(server), server.http.get(DIAGNOSES).json()["total"]) == before


def test_input_that_proves_unusable_after_a_202_fails_with_the_reason(server):
    answer = server.settled(server.upload(BINARY, wait=0, run=secrets.token_hex()).json()["id"])
    assert (answer["status"], answer["error"]["code"]) == ("failed", "unusable-input")
    assert "it is binary data" in server.http.get(address(answer, "?format=markdown")).text


@pytest.mark.parametrize("path", [f"{DIAGNOSES}/{'0' * 32}", f"{DIAGNOSES}/%00", "/api/v1/nothing"])
def test_unknown_addresses(server, path):
    assert refusal(server.http.get(path)) == (404, "not-found")


def test_an_unknown_link_gets_a_page(server):
    response = server.http.get(f"/d/{'0' * 32}")
    assert (response.status_code, response.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
    assert "no such diagnosis" in response.text


def test_limits_are_named_and_count_the_whole_diagnosis(tmp_path):
    log = out_of_memory() + b"x" * 30_000 + b"\n"
    too_much = [
        (log * 2, "RANKLANE_MAX_BYTES"),
        (gzip.compress(log * 2), "RANKLANE_MAX_BYTES"),
        (dict.fromkeys("abcd", b"step 1\n"), "RANKLANE_MAX_FILES"),
        (tar_gz(dict.fromkeys("abcd", b"step 1\n")), "RANKLANE_MAX_FILES"),
        (tar_gz({"inner": tar_gz({"a": b"step 1\n"})}), "RANKLANE_MAX_DEPTH"),
    ]
    with Server(tmp_path, max_bytes=50_000, max_files=3, max_depth=1) as server:
        for files, setting in too_much:
            response = server.upload(files)
            assert refusal(response) == (413, "limit-exceeded") and setting in response.text
        assert stored_files(server) == []
        first = server.upload(log, run="big", parts=2, wait=0).json()
        assert refusal(server.upload({"more.log": log}, run="big")) == (413, "limit-exceeded")
        answer = server.settled(first["id"])
        assert (verdict(answer), file_names(answer)) == (OOM, ["job.log"])
        assert "RANKLANE_MAX_BYTES" in answer["report"]["file_problems"][0]["reason"]


def test_a_retry_stores_nothing_and_is_answered_alike(server):
    key = {"Idempotency-Key": secrets.token_hex()}
    before = len(stored_files(server))
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: server.upload(out_of_memory(), headers=key).json(), range(6)))
    assert answers == [answers[0]] * 6 and answers[0]["delete_token"]
    assert refusal(server.upload(out_of_memory(rank=1), headers=key)) == (409, "key-reused")
    assert len(stored_files(server)) == before + 1


def test_fifty_uploads_at_once(server):
    with ThreadPoolExecutor(50) as pool:
        responses = list(pool.map(lambda rank: server.upload(out_of_memory(rank), wait=110), range(50)))
    assert [response.status_code for response in responses] == [201] * 50
    assert [verdict(response.json()) for response in responses] == [("cuda-oom", [rank]) for rank in range(50)]


def test_the_owner_can_replace_the_logs_but_never_with_unusable_ones(server):
    answer = server.upload(out_of_memory(), exit_code=1).json()
    path, owner = address(answer, "/files"), bearer(answer["delete_token"])
    assert server.http.put(path, content=b"step 1\n").status_code in (401, 403)
    assert server.http.put(path, files={"files": ("w.bin", bytes(range(32)) * 99)}, headers=owner).status_code == 422
    assert verdict(server.settled(answer["id"])) == verdict(answer)
    after = server.http.put(f"{path}?exit_code=0", files={"files": ("end.log", b"step 1\n")}, headers=owner).json()
    assert (verdict(after), after["exit_code"]) == (("healthy", []), 0)
    assert [file["name"] for file in server.http.get(path).json()["files"]] == ["end.log"]
