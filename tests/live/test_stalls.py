"""What `ranklane run` does when a job falls silent or fails, on one node and on several."""

import os
import signal
import sys
import time

import pytest

from app.diagnosis import diagnose_paths
from tests.live import hanging_job
from tests.live.shell import RANKLANE, is_running, wait_for

KILL = "--stall-after 2s --kill"
DENIED = "echo 'Permission Denied: Try running again with elevated permissions' >&2; exit 1"
CHATTER = "while test ! -e go; do echo step; sleep 0.1; done"
QUIET = "while test ! -e go; do sleep 0.1; done"


def second_node(shell):
    return shell.node.with_name(f"{shell.node.name}+2")


def rank_pids(shell):
    return [int(file.read_text()) for file in shell.home.glob("*.pid")]


def has_line(shell, start):
    return (shell.node / "console.log").exists() and any(line.startswith(start) for line in shell.copied_lines())


def test_a_stalled_job_is_collected_ended_and_diagnosed(shell):
    result = shell.run(hanging_job.command(0, 1, 2, 3), KILL)
    assert result.returncode == 124
    assert "read_shard" in (shell.node / "stack.rank2.txt").read_text()
    assert len(list(shell.node.glob("recorder_rank_*"))) == 4
    assert not any(map(is_running, rank_pids(shell)))
    assert has_line(shell, "ranklane: rank=2 local_rank=2 world_size=4 pid=")
    assert has_line(shell, "ranklane: the job has printed nothing for")
    assert has_line(shell, "ranklane: ending the stalled job")
    report = diagnose_paths([shell.out])
    assert (report.verdict.culprit_ranks, report.file_problems) == ([2], [])
    assert "Rank 2" in result.stderr


@pytest.mark.parametrize("stderr", ["inherit", "file", "pipe"])
def test_where_ptrace_is_denied_faulthandler_gives_each_rank_its_own_stack(shell, stderr):
    shell.fake("py-spy", DENIED)
    result = shell.run(hanging_job.command(0, 1, 2, stderr=stderr), KILL)
    assert result.returncode == 124
    assert "no stack of ranks 0–2: ptrace was denied" in result.stderr
    stacks = [(shell.node / f"stack.rank{rank}.txt").read_text() for rank in range(3)]
    assert ["read_shard" in stack for stack in stacks] == [False, False, True]
    assert ["average_gradients" in stack for stack in stacks] == [True, True, False]
    assert not has_line(shell, "Fatal Python error")


def test_without_kill_the_job_is_left_alone_and_a_stall_that_passes_is_forgotten(shell):
    shell.fake("dmesg", "echo NVRM: Xid 13")
    wrapper = shell.start_run(f"echo begun; {QUIET}; echo done", "--stall-after 0.5s")
    wait_for(lambda: b"the evidence is in" in wrapper.stderr.readline())
    assert (shell.node / "dmesg.txt").exists()
    time.sleep(1.5)
    (shell.home / "go").touch()
    result = shell.finish(wrapper)
    assert (result.returncode, result.stdout) == (0, b"begun\ndone\n")
    assert sum("printed nothing" in line for line in shell.copied_lines()) == 1
    assert [file.name for file in shell.node.iterdir()] == ["console.log"]


def test_a_job_that_moves_while_we_collect_is_not_killed(shell):
    shell.fake("dmesg", "touch stalled; while test ! -e moved; do sleep 0.1; done; sleep 0.5")
    wrapper = shell.start_run(f"while test ! -e stalled; do sleep 0.1; done; echo back; touch moved; {CHATTER}", KILL)
    wait_for(lambda: (shell.node / "console.log").exists() and shell.copied_lines().count("step") > 40)
    (shell.home / "go").touch()
    assert shell.finish(wrapper).returncode == 0


def test_time_spent_suspended_is_not_silence(shell):
    wrapper = shell.start_run(f"echo begun; {QUIET}", "--stall-after 4s --kill")
    wrapper.stdout.readline()
    time.sleep(0.5)
    os.killpg(wrapper.pid, signal.SIGSTOP)
    time.sleep(7)
    os.killpg(wrapper.pid, signal.SIGCONT)
    time.sleep(1)
    (shell.home / "go").touch()
    result = shell.finish(wrapper)
    assert (result.returncode, result.stderr) == (0, "")


def test_kill_reaches_all_of_the_job_and_nothing_else(shell):
    job = "trap '' TERM; (setsid sleep 600 & echo $! > orphan); sleep 600"
    script = 'sleep 600 >/dev/null 2>&1 & echo $! > bystander; exec "$@"'
    result = shell.finish(shell.start("sh", "-c", script, "sh", *RANKLANE, "run", *KILL.split(), "sh", "-c", job))
    bystander, orphan = (int((shell.home / name).read_text()) for name in ("bystander", "orphan"))
    shell.adopt(bystander)
    assert (result.returncode, is_running(orphan), is_running(bystander)) == (124, False, True)


def test_one_quiet_node_is_no_stall(shell):
    wrappers = [shell.start_run(CHATTER, KILL)]
    wait_for(lambda: has_line(shell, "step"))
    wrappers.append(shell.start_run(QUIET, KILL))
    wait_for(second_node(shell).exists)
    time.sleep(5)
    (shell.home / "go").touch()
    assert [(result.returncode, result.stderr) for result in map(shell.finish, wrappers)] == [(0, ""), (0, "")]


def test_no_node_kills_before_all_have_collected_and_one_diagnoses_for_all(shell):
    shell.fake("py-spy", DENIED)
    shell.fake("dmesg", 'test -z "$SLOW" || { sleep 3; kill -0 $(cat 0.pid) && echo NVRM: rank 0 was alive; }')
    first = shell.start_run(hanging_job.command(0, 1), "--stall-after 5s --kill")
    wait_for(shell.node.exists)
    second = shell.start_run(hanging_job.command(2, 3), "--stall-after 5s --kill", env={"SLOW": "1"})
    results = [shell.finish(first), shell.finish(second)]
    assert [result.returncode for result in results] == [124, 124]
    assert (second_node(shell) / "dmesg.txt").read_text() == "NVRM: rank 0 was alive\n"
    assert "ranklane: Rank 2" not in results[0].stderr and "Rank 2" in results[0].stderr
    assert "ranklane: Rank 2" in results[1].stderr


def test_a_node_that_died_is_not_waited_for(shell):
    survivor = shell.start_run(QUIET, "--stall-after 4s --kill")
    wait_for(shell.node.exists)
    dying = shell.start_run(CHATTER, KILL)
    wait_for(lambda: len(list(shell.out.glob(".ranklane/*.heartbeat"))) == 2)
    os.killpg(dying.pid, signal.SIGKILL)
    assert survivor.wait(100) == 124


def test_a_node_that_cannot_hear_rank_0_collects_but_never_kills(shell):
    wrapper = shell.start_run(hanging_job.command(2, 3), KILL, env=hanging_job.OWN_PIPES)
    wait_for(lambda: b"the job is left alone" in wrapper.stderr.readline())
    assert (shell.node / "stack.rank3.txt").exists()
    assert all(map(is_running, rank_pids(shell)))


def test_a_failure_is_diagnosed_with_the_kernels_log(shell):
    shell.fake("dmesg", "echo '[1.0] Out of memory: Killed process 1 (other)'")
    script = "import sys; print('[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.'); sys.exit(1)"
    result = shell.run([sys.executable, "-c", script])
    assert result.returncode == 1
    assert diagnose_paths([shell.out]).verdict.summary in " ".join(result.stderr.split())
    assert (shell.node / "dmesg.txt").exists()


def test_a_diagnosis_that_fails_leaves_the_exit_code(shell):
    result = shell.run("echo some output; exit 3", env={"RANKLANE_MAX_BYTES": "1"})
    assert result.returncode == 3
    assert "ranklane: no diagnosis: " in result.stderr and "Traceback" not in result.stderr


def test_a_reused_folder_holds_only_the_new_run_and_loses_nothing(shell):
    old = [shell.start_run(f"echo old; {QUIET}") for _ in range(2)]
    for wrapper in old:
        wrapper.stdout.readline()
    (shell.node / "stack.rank7.txt").write_text("old")
    (shell.node / "notes.txt").write_text("the user's")
    time.sleep(0.5)
    (shell.home / "go").touch()
    assert [shell.finish(wrapper).returncode for wrapper in old] == [0, 0]

    shell.run("echo new")
    assert sorted(str(file.relative_to(shell.node)) for file in shell.out.glob("[!.]*/*")) == [
        "console.log",
        "notes.txt",
    ]
    assert shell.copied_lines()[0] == "new"
    kept = sorted(file.name for file in shell.out.glob(".ranklane/earlier/*/*/*") if "old" in file.read_text())
    assert kept == ["console.log", "console.log", "stack.rank7.txt"]


@pytest.mark.parametrize(
    ("moving", "sign"), [("RAS_MOVES", b"NCCL's counts"), ("RECORDER_MOVES", b"Recorder's counters")]
)
def test_counters_that_have_moved_call_the_kill_off(shell, moving, sign):
    environment = {moving: "1", **hanging_job.serving_ras(), **hanging_job.OWN_PIPES}
    wrapper = shell.start_run(hanging_job.command(0, 1), KILL, env=environment)
    said = wait_for(lambda: b"so it is left alone" in (line := wrapper.stderr.readline()) and line)
    assert sign in said
    assert all(map(is_running, rank_pids(shell)))


def test_a_silent_copy_before_the_ranks_start_is_not_killed(shell):
    script = "import time\nfor _ in range(70): open('/dev/null', 'w').write('x'); time.sleep(0.1)"
    shell.fake("py-spy", DENIED)
    assert shell.run([sys.executable, "-c", script], "--stall-after 1s --kill").returncode == 0


@pytest.mark.parametrize("flags", ["--progress (", "--ci-url ci.test"])
def test_a_bad_option_is_told_before_the_job_starts(shell, flags):
    result = shell.run("touch started", flags)
    assert (result.returncode, result.stderr.count("\n"), (shell.home / "started").exists()) == (2, 1, False)
