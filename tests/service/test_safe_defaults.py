"""A server with no settings, on a machine that others use too."""

import io
import json
import os
import random
import shutil
import sqlite3
import string
import subprocess
from contextlib import closing

import psutil
import pytest
import zstandard

from app.storage.logs import Pack
from tests.service.jobs import address, bearer, out_of_memory, refusal, steps, verdict
from tests.service.keep_format import FORMATS
from tests.support.disguises import wrapped
from tests.support.server import DIAGNOSES, Server, eventually, run_ranklane

NAMES = ["WANDB_API_KEY", "wandb.key", "comet_key", "hf_token", "AZUREML_RUN_TOKEN", "refresh_token", "dbPassword", "aws_secret_access_key", "client-secret"]  # fmt: skip
FORMS = ["{}={}", "{}: {}", "'{}': '{}'", "│ {} │ {} │", "{}      {}", "('{}', '{}')", "{} -> {}", "ENV {} {}", "{}: >-\n  {}", "- name: {}\n  value: {}", "--{} {}"]  # fmt: skip
NEEDED = (
    "commit 0f02cfc1ab7de9f3c1ab7de9f3c1ab7de9f3c1ab on gpu-a07, 8120.5 tokens/s, max_tokens=512, /data/run7/step_5"
)


def as_another_user(*arguments):
    """The status of curl's request."""
    command = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *arguments]
    if os.geteuid() == 0:
        return int(subprocess.check_output(command, user="nobody", cwd="/"))
    return int(subprocess.check_output(["sudo", "-n", "-u", "nobody", *command], cwd="/"))


def can_be_another_user():
    return os.geteuid() == 0 or (shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], check=False).returncode == 0)  # fmt: skip


def stored_bytes(server):
    for file in filter(lambda path: path.is_file(), server.data_dir.rglob("*")):
        data = file.read_bytes()
        is_packed = file.parent.name == "logs"
        yield zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read() if is_packed else data  # fmt: skip


def change(server, statement):
    with closing(sqlite3.connect(server.data_dir / "ranklane.db", timeout=30)) as database, database:
        database.execute(statement)


@pytest.mark.skipif(not can_be_another_user(), reason="needs root or sudo, to be a second user")
def test_another_user_can_follow_a_link_and_needs_the_printed_token_for_more(server):
    link, api = server.upload(out_of_memory()).json()["url"], server.url + DIAGNOSES
    token = ["-H", f"Authorization: Bearer {server.printed_token}"]
    sending = ["--data-binary", "step 1", "-H", "Content-Type: text/plain", api]
    assert [as_another_user(*asked) for asked in ([link], [api], [f"{server.url}/history"], sending)] == [200, 401, 401, 401]  # fmt: skip
    assert (as_another_user(*token, api), as_another_user(*token, *sending)) == (200, 201)


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via", "X-Forwarded-Proto"])
def test_a_forwarded_request_is_never_the_owners(server, header):
    assert server.http.get(DIAGNOSES).status_code == 200
    assert refusal(server.http.get(DIAGNOSES, headers={header: "127.0.0.1"})) == (401, "token-needed")


def test_signing_out_ends_that_session_alone_and_no_page_is_stored(server):
    def signed_in():
        cookie = server.http.post("/sign-in", data={"token": server.printed_token}).cookies["ranklane_session"]
        server.http.cookies.clear()
        return {"Cookie": f"ranklane_session={cookie}", "Via": "1.1 proxy"}

    first, second = signed_in(), signed_in()
    page = server.http.get("/history", headers=first)
    assert (page.status_code, page.headers["Cache-Control"]) == (200, "no-store")
    server.http.post("/sign-out", headers=first)
    assert [server.http.get("/history", headers=headers).status_code for headers in (first, second)] == [401, 200]


def test_the_upload_token_does_not_open_a_complete_or_old_run(tmp_path):
    with Server(tmp_path, upload_token="for-pipelines") as server:

        def link(rank, **fields):
            return server.upload(steps([rank]), headers=bearer("for-pipelines"), wait=0, **fields).json()["id"]

        assert link(0, run="a", parts=2) == (complete := link(1, run="a", parts=2))
        assert link(2, run="a") != complete
        assert link(0, run="b") == (old := link(1, run="b"))
        change(server, "update diagnoses set created_at = '2020-01-01 00:00:00.000000'")
        assert link(2, run="b") != old


def planted(seed):
    dice, secrets, rows = random.Random(seed), [], []
    for _ in range(40):
        alphabet = dice.choice(["0123456789abcdef", string.ascii_letters + string.digits])
        secrets.append("a1" + "".join(dice.choices(alphabet, k=dice.choice([30, 38, 62]))) + "7")
        name, value = dice.choice(NAMES), secrets[-1]
        if seed % 3 == 1:
            name, value = f"\x1b[33m{name}\x1b[0m", f"\x1b[1;32m{value}\x1b[0m"
        rows += [f"+ '[' -z {secrets[-1]} ']'", " " * dice.randrange(2) + "." * dice.randrange(50) + " " + dice.choice(FORMS).format(name, value)]  # fmt: skip
    log = "\n".join([*rows, ""])
    return secrets, (wrapped(log, dice.randrange(60, 100)) if seed % 3 == 2 else log)


@pytest.mark.parametrize("seed", range(6))
def test_planted_secrets_reach_neither_the_data_folder_nor_any_output(server, tmp_path, seed):
    secrets, log = planted(seed)
    failure = f"{NEEDED}\n[rank0]: ValueError: {secrets[0]} was refused\n"
    files = {"a.log": failure.encode(), "b.log": log.encode()}
    answer = server.upload(files).json()
    shown = [server.http.get(address(answer, rest)).content for rest in ("", "/lines?count=500", "?format=markdown")]
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    shown.append(run_ranklane("analyze", tmp_path, "--format=json").stdout.encode())
    eventually(lambda: not any((server.data_dir / "spool").iterdir()))
    everything = b"".join([*shown, *stored_bytes(server)]).decode(errors="replace")
    assert [secret for secret in secrets if any(secret[at : at + 12] in everything for at in range(len(secret) - 11))] == []  # fmt: skip
    assert NEEDED.encode() in shown[1]


@pytest.mark.parametrize("order", [1, -1], ids=["named later", "named earlier"])
@pytest.mark.parametrize("by_the_client", [False, True])
def test_a_value_that_one_upload_names_is_masked_in_the_others(server, tmp_path, order, by_the_client):
    key, run = "7e1d4ab9c-" * 4, f"{order}{by_the_client}"
    for number, log in enumerate([f"starting with {key}\n{NEEDED}\n", f"SERVICE_API_KEY={key}\n"][::order]):
        (file := tmp_path / f"{number}.log").write_text(log)
        if by_the_client:
            answer = json.loads(run_ranklane("upload", file, "--server", server.url, "--run", run, "--format=json").stdout)  # fmt: skip
        else:
            answer = server.upload({file.name: log.encode()}, run=run).json()
    shown = server.http.get(address(answer, "/lines")).text
    assert (key in shown, shown.count("[masked]"), NEEDED in shown) == (False, 2, True)
    assert server.settled(answer["id"])["report"]["masked_secrets"] == 2


def test_analysing_again_masks_with_todays_rules(tmp_path):
    def rules():
        packs = [file.read_bytes() for file in (tmp_path / "data/logs").iterdir()]
        return [Pack(lambda start, end, data=data: data[start:end], len(data)).contents.rules for data in packs]

    shutil.copytree(FORMATS / "1-0f02cfc" / "data", tmp_path / "data")
    with Server(tmp_path) as server:
        listed = [server.settled(each["id"]) for each in server.http.get(DIAGNOSES).json()["diagnoses"]]
        assert "" in rules()
        for answer in listed:
            again = server.http.post(address(answer, "/reanalyse"), headers=bearer(server.printed_token)).json()
            assert verdict(again) == verdict(answer)
    assert "" not in rules()


def test_a_deleted_diagnosis_leaves_no_trace(server):
    answer = server.upload(out_of_memory(), name="a-name-to-forget").json()
    server.http.delete(address(answer), headers=bearer(answer["delete_token"]))
    assert not any(b"a-name-to-forget" in data or answer["id"].encode() in data for data in stored_bytes(server))


def test_with_no_room_for_the_masked_copy_it_fails_and_the_spool_lasts_a_day(tmp_path):
    log = b"".join(b"0: step %d %b\n" % (n, random.Random(n).randbytes(48).hex().encode()) for n in range(120_000))
    with Server(tmp_path, workers=1) as server:
        server.upload(out_of_memory())
        for worker in psutil.Process(server.process.pid).children(recursive=True):
            worker.rlimit(psutil.RLIMIT_FSIZE, (2 * 1024**2, psutil.RLIM_INFINITY))
        answer = server.settled(server.upload(log, wait=0).json()["id"])
        assert (answer["status"], answer["error"]["code"]) == ("failed", "disk-full")
        assert "a day" in answer["error"]["message"]
        server.stop()
        change(server, "update uploads set unmasked_until = '2020-01-01 00:00:00.000000' where not is_packed")
        assert server.start().settled(answer["id"])["error"]["code"] == "logs-missing"
        assert not any((server.data_dir / "spool").iterdir())


@pytest.mark.parametrize("by_the_client", [False, True])
def test_a_value_from_an_unread_file_is_masked_in_logs_file_names_and_the_jobs_name(server, tmp_path, by_the_client):
    key = "5b2e8c41d7" * 4
    (tmp_path / ".env").write_text(f"WANDB_API_KEY={key}\n")
    (tmp_path / f"{key}.log").write_text(f"+ '[' -z {key} ']'\n")
    if by_the_client:
        answer = json.loads(run_ranklane("upload", tmp_path, "--server", server.url, "--name", f"job {key}", "--format=json").stdout)  # fmt: skip
    else:
        answer = server.upload(tmp_path, name=f"job {key}").json()
    assert answer["name"] == "job [masked]"
    assert key not in json.dumps(answer) + server.http.get(address(answer, "/lines")).text
