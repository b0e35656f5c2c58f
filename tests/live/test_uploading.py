import re
import socket

from tests.service.jobs import out_of_memory
from tests.support.server import DIAGNOSES, Server


def test_a_failure_is_uploaded_with_its_evidence_alone_and_a_success_is_not(shell, tmp_path):
    shell.fake("dmesg", "echo '[1.0] NVRM: loading'")
    with Server(tmp_path / "server", token="secret") as server:
        settings = {"RANKLANE_BASE_URL": server.url, "RANKLANE_TOKEN": "secret"}
        assert shell.run("echo an earlier run", env=settings).stderr == ""
        result = shell.run("echo step 1; exit 3", env=settings)
        (diagnosis,) = re.findall(rf"ranklane: uploaded: {re.escape(server.url)}/d/(\S+)", result.stderr)
        answer = server.http.get(f"{DIAGNOSES}/{diagnosis}", params={"wait": 60}).json()
    assert (result.returncode, answer["exit_code"], answer["report"]["file_problems"]) == (3, 3, [])
    assert [file["name"] for file in answer["report"]["files"]] == [
        f"{shell.node.name}/{name}" for name in ("console.log", "dmesg.txt")
    ]


def test_a_repeat_is_told_with_the_link(shell, tmp_path):
    with Server(tmp_path / "server") as server:
        server.upload(out_of_memory(1), name="nightly")
        (tmp_path / "output").write_bytes(out_of_memory(2))
        settings = {"RANKLANE_BASE_URL": server.url, "SLURM_JOB_NAME": "nightly"}
        result = shell.run(f"cat {tmp_path}/output; exit 1", env=settings)
    assert "This job has failed this way 2 times, each time at step 3. A retry will not help." in result.stderr


def test_a_server_that_is_down_leaves_the_exit_code(shell):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = shell.run("exit 3", env={"RANKLANE_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
    assert result.returncode == 3
    assert "ranklane: not uploaded: cannot reach" in result.stderr
