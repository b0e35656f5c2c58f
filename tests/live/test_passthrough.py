"""Under `ranklane run`, a job and its caller see what they would see without it."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import termios
import time

import pytest

from app.live.folder import default_root
from tests.live.shell import RANKLANE, wait_for

COUNT_SIGNALS = """
import signal, sys
wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
signal.sigwait(wanted)
print("twice" if signal.sigtimedwait(wanted, 1) else "once")
"""
SHOW_ENVIRONMENT = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


def test_output_passes_byte_for_byte_and_a_healthy_job_hears_nothing_from_us(shell):
    data = os.urandom(3_000_000)
    (shell.home / "data").write_bytes(data)
    result = shell.run("cat data; printf 'no newline' >&2")
    assert (result.returncode, result.stdout == data, result.stderr) == (0, True, "no newline")


def test_merged_streams_keep_their_order(shell):
    result = shell.run("for i in $(seq 300); do echo $i; echo $i >&2; done", stderr=subprocess.STDOUT)
    assert result.stdout.split() == [str(number).encode() for number in range(1, 301) for _ in "oe"]


def test_the_copy_has_every_line_and_the_exit_code_last(shell):
    shell.run(r"printf 'one\n\r10%%\r20%%\nunfinished'")
    assert shell.copied_lines() == ["one", "10%", "20%", "unfinished", "ranklane: the job exited with code 0"]


@pytest.mark.parametrize(("script", "status", "noted"), [("exit 7", 7, 7), ("kill -SEGV $$", -11, 139)])
def test_we_end_as_the_job_did(shell, script, status, noted):
    result = shell.run(script)
    assert (result.returncode, result.stdout) == (status, b"")
    assert shell.copied_lines()[-1] == f"ranklane: the job exited with code {noted}"


@pytest.mark.parametrize(("name", "code"), [("no-such-program", 127), ("./plain", 126)])
def test_a_command_that_cannot_start_gets_the_shells_code(shell, name, code):
    (shell.home / "plain").write_text("")
    result = shell.run([name])
    assert result.returncode == code
    assert result.stderr.startswith(f"ranklane: cannot run {name}: ")


def test_a_script_needs_no_first_line_and_options_need_no_dashes_before_them(shell):
    (shell.home / "job").write_text('echo "$@"')
    (shell.home / "job").chmod(0o755)
    assert shell.ranklane("run", "./job", "--kill", "--help").stdout == b"--kill --help\n"
    assert len(list(shell.home.glob("ranklane-logs/*/*/console.log"))) == 1


@pytest.mark.parametrize("value", ["0", "-1", "soon", "5 m", "nan"])
def test_a_mistaken_time_is_refused_before_the_job_starts(shell, value):
    result = shell.ranklane("run", f"--stall-after={value}", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, b"")
    assert "--stall-after" in result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_the_job_gets_a_signal_exactly_once(shell, send, number):
    wrapper = shell.start_run([sys.executable, "-c", COUNT_SIGNALS, int(number)])
    assert wrapper.stdout.readline() == b"ready\n"
    wait_for(lambda: len(wrapper.children()) == 2)
    send(wrapper.pid, number)
    result = shell.finish(wrapper)
    assert (result.returncode, result.stdout) == (0, b"once\n")


def test_a_signal_that_lands_on_a_librarys_thread_still_reaches_the_job(shell):
    program = """
import signal, sys, threading
from app.cli.launcher import main
threading.Thread(target=lambda: sys.stdin.readline() and signal.raise_signal(signal.SIGTERM), daemon=True).start()
main()
"""
    job = [sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGTERM)]
    wrapper = shell.start(sys.executable, "-c", program, "run", *job, stdin=subprocess.PIPE)
    assert wrapper.stdout.readline() == b"ready\n"
    assert wrapper.communicate(b"now\n", timeout=60) == (b"once\n", b"")


def test_the_job_starts_with_the_signals_and_files_that_it_would_have_had(shell):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    with (shell.home / "extra").open("w") as extra:
        plain = shell.finish(shell.start("sh", "-c", script, pass_fds=[extra.fileno()]))
        wrapped = shell.run(script, pass_fds=[extra.fileno()])
    # The C library keeps signals 32 and 33 for itself, and they are in the first nine digits.
    assert [line[-7:] for line in wrapped.stdout.splitlines()] == [line[-7:] for line in plain.stdout.splitlines()]


def test_a_job_on_a_terminal_reads_it_knows_its_size_and_gets_one_ctrl_c(shell):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    script = "import os; print(input(), os.get_terminal_size(1).columns, os.isatty(2))\n" + COUNT_SIGNALS
    wrapper = shell.start_run(
        [sys.executable, "-c", script, int(signal.SIGINT)],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
    )
    os.close(theirs)
    with os.fdopen(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"hello\n")
        assert [terminal.readline() for _ in range(3)] == [b"hello\r\n", b"hello 97 True\r\n", b"ready\r\n"]
        wait_for(lambda: len(wrapper.children()) == 2)
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"once\r\n")
        assert shell.finish(wrapper).returncode == 0


def test_a_reader_that_leaves_breaks_the_jobs_pipe_as_it_would_without_us(shell):
    wrapper = shell.start_run("yes; echo yes ended with $? >&2")
    wrapper.stdout.close()
    assert wrapper.stderr.read() == b"yes ended with 141\n"
    assert wrapper.wait() == 0


def test_a_stream_that_is_closed_stays_closed(shell):
    job = "test -e /proc/$$/fd/1 || echo closed >&2"
    result = shell.finish(shell.start("sh", "-c", '"$@" >&-', "sh", *RANKLANE, "run", "--", "sh", "-c", job))
    assert (result.returncode, result.stderr) == (0, "closed\n")


def test_a_slow_reader_is_no_stall(shell):
    wrapper = shell.start_run("head -c 1000000 /dev/zero", "--stall-after 1s --kill")
    assert os.read(wrapper.stdout.fileno(), 1) == b"\0"
    time.sleep(3)
    result = shell.finish(wrapper)
    assert (result.returncode, len(result.stdout), result.stderr) == (0, 999_999, "")


def test_what_a_job_leaves_running_neither_holds_us_nor_loses_its_output(shell):
    wrapper = shell.start_run("(while test ! -e go; do sleep 0.1; done; echo late) & echo $!")
    shell.adopt(int(wrapper.stdout.readline()))
    assert wrapper.wait(60) == 0
    (shell.home / "go").touch()
    assert wrapper.stdout.read() == b"late\n"


def test_orphans_do_not_stay_zombies(shell):
    script = "(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.1; done"
    assert shell.run(script).returncode == 0


def test_cheap_evidence_is_turned_on(shell):
    seen = json.loads(shell.run(SHOW_ENVIRONMENT).stdout)
    assert seen["PYTHONUNBUFFERED"] == seen["PYTHONFAULTHANDLER"] == seen["TORCH_NCCL_DUMP_ON_TIMEOUT"] == "1"
    assert seen["TORCH_FR_BUFFER_SIZE"] == seen["TORCH_NCCL_TRACE_BUFFER_SIZE"] == "2000"
    assert seen["TORCH_FR_DUMP_TEMP_FILE"] == seen["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"] == f"{shell.node}/recorder_rank_"
    assert seen["PYTHONPATH"] == shell.environment["PYTHONPATH"]


def test_the_users_settings_win_under_either_name(shell):
    chosen = {"PYTHONUNBUFFERED": "", "TORCH_NCCL_TRACE_BUFFER_SIZE": "0", "TORCH_FR_DUMP_TEMP_FILE": "mine_"}
    seen = json.loads(shell.run(SHOW_ENVIRONMENT, env=chosen).stdout)
    assert seen.items() >= chosen.items()
    assert (seen["TORCH_FR_BUFFER_SIZE"], "TORCH_NCCL_DEBUG_INFO_TEMP_FILE" in seen) == ("0", False)
    only_the_new = json.loads(shell.run(SHOW_ENVIRONMENT, env={"TORCH_FR_BUFFER_SIZE": "50"}).stdout)
    assert only_the_new["TORCH_NCCL_TRACE_BUFFER_SIZE"] == "50"


def test_the_recorders_pipes_are_removed(shell):
    pipe = shell.run(
        'mkfifo "${TORCH_NCCL_DEBUG_INFO_PIPE_FILE}0.pipe"; ls "$TORCH_NCCL_DEBUG_INFO_PIPE_FILE"0*'
    ).stdout
    assert pipe.endswith(b"0.pipe\n")
    with pytest.raises(FileNotFoundError):
        os.lstat(pipe.strip())


def test_an_unusable_folder_does_not_fail_the_job(shell):
    shell.out.write_text("a file")
    result = shell.run("echo fine", env={"TMPDIR": str(shell.home)})
    assert (result.returncode, result.stdout) == (0, b"fine\n")
    assert f"cannot use {shell.out}" in result.stderr
    assert "fine" in next(shell.home.glob("ranklane-*/*/console.log")).read_text()


def test_on_a_full_disk_the_copy_goes_on_elsewhere(shell):
    result = shell.run(f"ln -s /dev/full {shell.node}/console.log; echo last words", env={"TMPDIR": str(shell.home)})
    assert (result.returncode, result.stdout) == (0, b"last words\n")
    assert "No space left on device" in result.stderr
    assert "last words" in next(shell.home.glob("ranklane-*/*/console.log")).read_text()


def test_a_disk_that_hangs_does_not_hold_the_job(shell):
    result = shell.run(f"mkfifo {shell.node}/console.log; seq 100000")
    assert (result.returncode, len(result.stdout.split())) == (0, 100_000)


def test_the_tasks_of_an_mpi_job_agree_on_a_folder(monkeypatch):
    monkeypatch.setenv("PMIX_NAMESPACE", "prterun-n1-77@1")
    assert (default_root(None).name, default_root("48213").name) == ("mpi-prterun-n1-77_1", "48213")
