import os
import select
import socket
import sys
import time

import psutil
import pytest

from tests.live import hanging_job
from tests.live.shell import is_running, wait_for

XID = "2026-01-02T03:04:05,000000+00:00 NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."
RECORDER = hanging_job.OWN_PIPES | {"TORCH_FR_DUMP_TEMP_FILE": "trace_"}


def start_job(shell, *ranks, env=None):
    launcher = shell.start(*hanging_job.command(*ranks), env=env, stdout=None)
    wait_for(lambda: all((shell.home / f"{rank}.pid").exists() for rank in ranks))
    return launcher


def collect(shell, *arguments, **options):
    result = shell.ranklane("collect", *arguments, "--out", shell.out, **options)
    assert result.returncode == 0, result.stderr
    return result


def collected(shell):
    return sorted(file.name for file in shell.node.iterdir())


def test_everything_is_collected_from_this_job_alone_and_it_keeps_running(shell):
    gpus = f"case $1 in *apps*) echo $(cat {shell.home}/2.pid), 0:1A;; *) echo '0, 0:1A, 0'; echo '1, 0:1B, 100';; esac"
    shell.fake("nvidia-smi", gpus)
    shell.fake("dmesg", f"echo 'sshd: somebody logged in'; echo '{XID}'")
    start_job(shell, 0)
    launcher = start_job(shell, 2, 3, env=RECORDER | {"API_KEY": "planted", **hanging_job.serving_ras()})
    family = launcher.children(recursive=True)

    collect(shell, "--pid", launcher.pid)

    assert collected(shell) == [
        *("dmesg.txt", "gpus.txt", "ncclras-1.txt", "ncclras-2.txt", "ranks.log"),
        *("recorder_rank_2", "recorder_rank_3", "stack.rank2.txt", "stack.rank3.txt"),
    ]
    pid = (shell.home / "3.pid").read_text()
    assert (
        f"ranklane: rank=3 local_rank=1 world_size=4 pid={pid} host={shell.node.name}\n"
        in (shell.node / "ranks.log").read_text()
    )
    assert "read_shard" in (shell.node / "stack.rank2.txt").read_text()
    assert (shell.node / "dmesg.txt").read_text() == f"{XID}\n"
    assert (shell.node / "ncclras-2.txt").read_text().startswith("Job summary for VERBOSE STATUS\n")
    assert (
        shell.node / "gpus.txt"
    ).read_text() == "ranklane: GPU 0, of rank 2, is 0% busy\nranklane: GPU 1 is 100% busy\n"
    assert [folder.stat().st_mode & 0o777 for folder in (shell.node, shell.out / ".ranklane")] == [0o700, 0o700]
    assert not any(b"planted" in file.read_bytes() for file in shell.out.rglob("*") if file.is_file())
    assert all(is_running(each.pid) and each.status() != psutil.STATUS_STOPPED for each in family)


def test_what_cannot_be_had_is_said_and_the_rest_is_kept(shell):
    shell.fake("py-spy", "echo 'Error: Operation not permitted (os error 1)' >&2; exit 1")
    result = collect(shell, "--pid", start_job(shell, 0, 1).pid)
    assert "no stack of ranks 0 and 1: ptrace was denied" in result.stderr
    assert (
        "no Flight Recorder dump of ranks 0 and 1: only an NCCL job that was started with TORCH_NCCL" in result.stderr
    )
    assert "no RAS report: " in result.stderr
    assert "no kernel log: dmesg failed: not here" in result.stderr
    assert collected(shell) == ["ranks.log"]


def test_only_dumps_of_this_job_are_taken(shell):
    for rank in (0, 1):
        (shell.home / f"trace_{rank}").write_bytes(b"dump")
    os.utime(shell.home / "trace_0", (time.time() - 3600,) * 2)
    launcher = start_job(shell, 0, 1, env={"TORCH_NCCL_DEBUG_INFO_TEMP_FILE": "trace_"})
    (shell.home / "trace_1").touch()
    collect(shell, "--pid", launcher.pid)
    assert [name for name in collected(shell) if "recorder" in name] == ["recorder_rank_1"]


def test_another_jobs_ras_port_is_not_asked(shell):
    with socket.create_server(("127.0.0.1", 0)) as other_job:
        launcher = start_job(shell, 0, env={"NCCL_RAS_ADDR": f"127.0.0.1:{other_job.getsockname()[1]}"})
        assert "no rank of this job listens" in collect(shell, "--pid", launcher.pid).stderr
        assert select.select([other_job], [], [], 0)[0] == []


def test_a_process_with_no_rank_below_it_is_no_job(shell):
    result = shell.ranklane("collect", "--pid", shell.start("sleep", "600").pid, "--out", shell.out)
    assert (result.returncode, "no Python rank" in result.stderr, shell.out.exists()) == (2, True, False)


def test_slurm_says_which_processes_are_the_jobs(shell):
    start_job(shell, 0)
    launcher = start_job(shell, 3)
    rows = "".join(f"{each.pid} 77 0 - -\n" for each in [launcher, *launcher.children(recursive=True)])
    shell.fake("scontrol", f"test \"$*\" != 'listpids 77' || echo 'PID JOBID STEPID LOCALID GLOBALID\n{rows}'")
    collect(shell, "--slurm-job", 77)
    assert collected(shell) == ["ranks.log", "stack.rank3.txt"]


def test_without_slurms_list_no_process_is_taken_for_the_jobs(shell):
    shell.start("sleep", "600", env={"SLURM_JOB_ID": "77"})
    shell.fake("scontrol", "echo no slurmd here >&2; exit 1")
    result = shell.ranklane("collect", "--slurm-job", 77)
    assert result.returncode == 2
    assert "no slurmd here" in result.stderr and "--pid" in result.stderr


def test_a_folder_gathers_the_launchers_of_a_running_job_and_drops_a_dead_one(shell):
    dead = shell.start(sys.executable, "-c", "")
    dead.wait()
    shell.node.mkdir(parents=True)
    (shell.node / "ranks.log").write_text(f"ranklane: rank=7 pid={dead.pid} host=node\n")
    (shell.node / "stack.rank7.txt").write_text("old")
    for rank in (0, 1):
        collect(shell, "--pid", start_job(shell, rank).pid)
    assert collected(shell) == ["ranks.log", "stack.rank0.txt", "stack.rank1.txt"]


def test_collecting_beside_ranklane_run_adds_to_its_folder(shell):
    wrapper = shell.start_run(hanging_job.command(0), env=hanging_job.OWN_PIPES)
    wait_for(lambda: (shell.home / "0.pid").exists() and (shell.node / "console.log").exists())
    collect(shell, "--pid", wrapper.pid)
    assert collected(shell) == ["console.log", "ranks.log", "recorder_rank_0", "stack.rank0.txt"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "either --pid or --slurm-job"),
        ("--pid 4194304 --slurm-job 1", "either --pid or --slurm-job"),
        ("--pid 4194304", "there is no process 4194304"),
        ("--slurm-job ../x", "takes a job id"),
        ("--slurm-job 99999999999", "no process on this node"),
    ],
)
def test_a_job_that_is_not_there_is_a_one_line_error(shell, arguments, complaint):
    result = shell.ranklane("collect", *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert complaint in result.stderr


def test_a_folder_that_cannot_be_made_is_a_one_line_error(shell):
    shell.out.touch()
    result = shell.ranklane("collect", "--pid", start_job(shell, 0).pid, "--out", shell.out)
    assert (result.returncode, result.stderr) == (2, f"ranklane: cannot write to {shell.out}: Not a directory\n")
