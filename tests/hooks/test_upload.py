"""`ranklane upload` against a real server, at times through a proxy that misbehaves."""

import gzip
import json
import os
import pty
import random
import re
import subprocess
import tarfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import zstandard
from typer.testing import CliRunner

from app.cli.main import cli
from tests.hooks.platforms import linked, sample_log
from tests.support.server import COMMAND, environment, run_ranklane

LOG = sample_log("cuda-oom")
LOST = "the server gets the request, but its answer is lost"
HASTY = "the server is told not to wait for the analysis"


def upload(url, *arguments, input=None, **variables):
    env = {"RANKLANE_BASE_URL": url, "RANKLANE_UPLOAD_TOKEN": "pipeline", "RANKLANE_TOKEN": None, "no_proxy": "*"}
    result = CliRunner().invoke(cli, ["upload", *map(str, arguments)], input, env | variables, catch_exceptions=False)
    assert "Traceback" not in result.stderr
    return result


def reason(result):
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr.splitlines()[-1]


class Proxy(BaseHTTPRequestHandler):
    """Plays the server's `script` of (status, headers, body), and then passes requests on."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.headers.get("Idempotency-Key"), body))
        act = self.server.script.pop(0) if self.server.script else None
        if act in (None, LOST, HASTY):
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            path = self.path.replace("wait=2", "wait=0") if act == HASTY else self.path
            answer = self.server.behind.http.request(self.command, path, headers=headers, content=body)
            if act == LOST:
                return
            act = (answer.status_code, {}, answer.text)
        self.send_response(act[0])
        for header in act[1].items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(act[2].encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(server):
    with HTTPServer(("127.0.0.1", 0), Proxy) as running:
        running.behind, running.script, running.requests = server, [], []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("app.client.server.sleep", (taken := []).append)
    return taken


def test_it_prints_the_verdict_and_link_but_not_the_delete_token(server):
    result = upload(server.url + "/", LOG, "--tag", "a", "--tag", "b", "--ci-url", "https://ci.example.com/1")
    diagnosis = linked(server, result.stdout)
    summary, details, link = result.stdout.splitlines()
    assert (result.exit_code, summary, link) == (0, diagnosis["report"]["verdict"]["summary"], diagnosis["url"])
    assert details.startswith("cuda-oom, ")
    assert (diagnosis["tags"], diagnosis["ci_url"]) == (["a", "b"], "https://ci.example.com/1")


def test_json_keeps_the_delete_token_through_a_202(server, proxy):
    proxy.script = [HASTY]
    result = upload(proxy.url, LOG, "--format=json", "--run=slow", "--parts=2", "--exit-code=0")
    answer = json.loads(result.stdout)
    assert f"waiting for {answer['url']}" in result.stderr
    assert (answer["status"], answer["partial"], answer["exit_code"]) == ("done", True, 0)
    assert answer["report"] == server.settled(answer["id"])["report"]
    bearer = {"Authorization": f"Bearer {answer['delete_token']}"}
    assert server.http.delete(f"/api/v1/diagnoses/{answer['id']}", headers=bearer).status_code == 204


def test_a_folder_is_read_as_analyze_reads_it_and_sent_small(server, proxy, tmp_path):
    (tmp_path / "node 1").mkdir()
    (tmp_path / "node 1" / 'größe "a"; b\\c.log').write_text(LOG.read_text() + "step 1 loss 0.5\n" * 200_000)
    (tmp_path / "old.log.gz").write_bytes(gzip.compress(b"starting\n"))
    (tmp_path / "empty.log").touch()
    (tmp_path / "model.bin").write_bytes(random.Random(0).randbytes(8 * 1024**2))
    with tarfile.open(tmp_path / "more.tar", "w") as archive:
        archive.add(tmp_path / "node 1", "copy")
    sent = json.loads(upload(proxy.url, tmp_path, "--format=json").stdout)["report"]
    local = json.loads(run_ranklane("analyze", tmp_path, "--format=json").stdout)
    assert sent["files"] == local["files"]
    assert [len(sent["files"]), len(sent["file_problems"])] == [2, 3]  # The archive holds a copy.
    assert len(proxy.requests[0][1]) < 100 * 1024


def test_secrets_are_masked_before_they_are_sent_and_settings_stay_behind(server, proxy, tmp_path):
    key = "9f3c1ab7de" * 4
    (tmp_path / "job.log").write_text(f"+ '[' -z {key} ']'\nWANDB_API_KEY={key}\n{LOG.read_text()}")
    (tmp_path / ".env").write_text("DATABASE=private\n")
    result = upload(proxy.url, tmp_path)
    (packed,) = re.findall(rb"(?s)\r\n\r\n(\x28\xb5\x2f\xfd.*?)\r\n--[0-9a-f]{32}", proxy.requests[0][1])
    sent = zstandard.ZstdDecompressor().decompressobj().decompress(packed)
    assert (sent.count(b"[masked]"), key.encode() in sent) == (2, False)
    assert "leaving out .env" in result.stderr
    assert [problem["name"] for problem in linked(server, result.stdout)["report"]["file_problems"]] == [".env"]


def test_stdin_is_sent_and_a_missing_path_is_only_noted(server):
    result = upload(None, "-", "gone.log", "--server", server.url, input=LOG.read_bytes())
    assert [file["name"] for file in linked(server, result.stdout)["report"]["files"]] == ["stdin"]
    assert "leaving out gone.log" in result.stderr


def test_it_retries_with_the_same_key_and_bytes_and_stores_once(server, proxy, pauses):
    proxy.script = [(429, {"Retry-After": "7"}, ""), (503, {"Retry-After": "9999"}, ""), (502, {}, "<html>"), LOST]
    result = upload(proxy.url, LOG, "--name", "retried", "--format=json")
    assert json.loads(result.stdout)["delete_token"]
    assert len(set(proxy.requests[:5])) == 1
    assert server.http.get("/api/v1/diagnoses", params={"name": "retried"}).json()["total"] == 1
    assert 7 <= pauses[0] < 9 and pauses[1] == 60 and pauses[2] < pauses[3]


def test_it_gives_up_on_a_server_that_is_down(dead_url, pauses):
    assert reason(upload(dead_url, LOG)).startswith(f"ranklane: cannot reach {dead_url}")
    assert len(pauses) == 4


def test_it_stops_waiting_with_the_link(idle_server):
    result = upload(idle_server.url, LOG, "--wait=1")
    assert (result.exit_code, linked(idle_server, result.stdout)["status"]) == (0, "pending")
    assert "still running" in result.stdout


def test_losing_the_server_after_a_202_does_not_lose_the_link(proxy, pauses):
    pending = {"id": "1", "url": "http://ranklane.example/d/1\x1b[2J", "status": "pending"}
    proxy.script = [(202, {}, json.dumps(pending)), *[(503, {}, "")] * 5]
    result = upload(proxy.url, LOG)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "http://ranklane.example/d/1")


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        ([LOG], {"RANKLANE_BASE_URL": None}, "give --server, or set RANKLANE_BASE_URL"),
        ([LOG, "--server", "ranklane.example"], {}, "must be an http:// or https:// address"),
        ([LOG], {"RANKLANE_UPLOAD_TOKEN": None}, "401"),
        ([LOG], {"RANKLANE_UPLOAD_TOKEN": "two\nlines"}, "the token holds characters"),
        ([LOG, "--expires-in", "soon"], {}, "expires_in"),
        (["gone.log"], {}, "gone.log: No such file"),
        ([os.devnull], {}, "it is empty"),
    ],
)
def test_a_mistake_gets_one_line_and_no_retry(server, pauses, arguments, variables, said):
    assert said in reason(upload(server.url, *arguments, **variables))
    assert pauses == []


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, {}, "<html>Sign in"), "did not answer as a ranklane server does"),
        ((308, {"Location": "/elsewhere"}, ""), "redirects to /elsewhere"),
        ((413, {}, "<html>"), "answered 413"),
    ],
)
def test_something_else_at_the_address_is_named(proxy, answer, said):
    proxy.script = [answer]
    assert said in reason(upload(proxy.url, LOG))
    assert len(proxy.requests) == 1


def test_an_empty_folder_is_not_sent(proxy, tmp_path):
    assert "no files to upload" in reason(upload(proxy.url, tmp_path))
    assert proxy.requests == []


def test_a_terminal_gets_a_progress_bar_and_the_delete_token(server):
    ours, theirs = pty.openpty()
    env = environment({"base_url": server.url, "token": "admin\n", "TERM": "xterm", "no_proxy": "*"})
    with (
        subprocess.Popen([*COMMAND, "upload", LOG], env=env, stdout=theirs, stderr=theirs),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while data := screen.read(4096):
                shown += data
    assert "━" in shown.decode()
    assert b"Delete token: " in shown
