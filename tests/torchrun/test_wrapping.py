"""`ranklane run` and `ranklane collect` around real jobs: every hang is seen, and no healthy job is killed."""

import re
from pathlib import Path

import pytest

from app.diagnosis import diagnose_paths
from app.render.text import as_text
from tests.live.shell import wait_for
from tests.support.server import DIAGNOSES, Server

SCENES = Path(__file__).with_name("scenes.py")
KILL = "--stall-after 5s --kill"
DENIED = "echo Permission Denied >&2; exit 1"


def job(cluster, scene, launch="--nproc-per-node 2"):
    return cluster.torchrun(launch, scene, SCENES)


def blamed(cluster):
    report = diagnose_paths([cluster.out])
    return report.verdict.cause, report.verdict.culprit_ranks, " ".join(as_text(report).split())


def read_until(stream, words):
    wait_for(lambda: words in (stream.readline() or pytest.fail(f"it ended without saying {words}")))


@pytest.mark.parametrize(
    ("scene", "launch"),
    [
        ("save beat", ""),
        ("evaluate beat", ""),
        ("evaluate_in_silence", ""),
        ("nothing", "--redirects 3 --log-dir logs"),
    ],
    ids=[
        "a long silent save",
        "a long evaluation",
        "a silent evaluation",
        "--redirects",
    ],
)
def test_a_healthy_job_is_not_killed(cluster, scene, launch):
    result = cluster.run(job(cluster, scene, f"--nproc-per-node 2 {launch}"), KILL)
    assert (result.returncode, "the evidence is in" in result.stderr) == (0, False), result.stderr
    assert [file.name for file in cluster.node.iterdir()] == ["console.log"]


def test_work_that_moves_no_main_stack_is_not_killed_however_long_it_takes(cluster):
    result = cluster.run(job(cluster, "work_in_ways_that_show_no_stack beat", "--nproc-per-node 2"), KILL)
    assert (result.returncode, "so it is left alone" in result.stderr) == (0, True), result.stderr


def test_a_monitor_does_not_hide_a_hang(cluster):
    result = cluster.run(job(cluster, "ask_service beat"), KILL)
    cause, culprits, text = blamed(cluster)
    assert (result.returncode, cause, culprits) == (124, "rank-absent", [1])
    assert "the job has made no progress for" in result.stderr and "ask_service (scenes.py:" in text


def test_a_rank_that_stays_busy_is_reported_and_is_still_blamed_when_the_job_is_stopped(cluster):
    wrapper = cluster.start_run(job(cluster, "poll"), "--stall-after 2s --kill")
    read_until(wrapper.stderr, b"the evidence is in")
    stack = cluster.node / "stack.rank1.txt"
    for _look in range(2):  # When the second begins, a whole one has passed since the report.
        taken = stack.stat().st_mtime
        wait_for(lambda taken=taken: stack.stat().st_mtime > taken)
    assert not any("ending the stalled job" in line for line in cluster.copied_lines())
    wrapper.terminate()
    cluster.finish(wrapper)
    assert blamed(cluster)[:2] == ("rank-absent", [1])


def test_with_no_stacks_a_job_that_still_prints_is_reported_and_left_alone(cluster):
    cluster.fake("py-spy", DENIED)
    wrapper = cluster.start_run(job(cluster, "pause beat"), KILL, stdout=None)
    assert b"py-spy may not read stacks" in wrapper.stderr.readline()
    read_until(wrapper.stderr, b"so it is not ended")
    read_until(wrapper.stderr, b"the evidence is in")
    (cluster.home / "go").touch()
    assert cluster.finish(wrapper).returncode == 0


def test_with_no_stacks_progress_says_when_to_kill(cluster):
    cluster.fake("py-spy", DENIED)
    result = cluster.run(job(cluster, "ask_service beat"), r"--stall-after 20s --kill --progress ^step\s\d+")
    assert (result.returncode, blamed(cluster)[:2]) == (124, ("rank-absent", [1]))


@pytest.mark.parametrize("launch", ["", "--redirects 3 --log-dir logs"])
def test_a_timeout_has_the_stuck_ranks_stack_taken(cluster, launch):
    result = cluster.run(job(cluster, "ask_service timeout", f"--nproc-per-node 2 {launch}"))
    cause, culprits, text = blamed(cluster)
    assert (result.returncode, cause, culprits) == (1, "rank-absent", [1])
    assert "ask_service (scenes.py:" in text and "ranklane run --stall-after" not in text
    assert len(list(cluster.node.glob("logs/**/stderr.log"))) >= bool(launch)


def test_a_timeout_on_one_node_has_stacks_taken_on_the_other(cluster):
    nodes = [cluster.start_run(job(cluster, "ask_service timeout", f"--nnodes 2 --node-rank {n}")) for n in range(2)]
    assert cluster.finish(nodes[0]).returncode == 1
    (stack,) = cluster.out.glob("*/stack.rank1.txt")
    assert "ask_service" in stack.read_text()


def test_a_stuck_loader_worker_is_shown(cluster):
    assert cluster.run(job(cluster, "load"), KILL).returncode == 124
    _, culprits, text = blamed(cluster)
    assert (culprits, "ask_service (scenes.py:" in text, "loader" in text.lower()) == ([1], True, True)


def test_a_thread_that_outlives_training_is_named(cluster):
    assert cluster.run(job(cluster, "upload_for_ever"), KILL).returncode == 124
    cause, _, text = blamed(cluster)
    assert (cause, "uploader" in text) == ("exit-hang", True)


def test_ranks_of_mp_spawn_have_their_numbers(cluster):
    result = cluster.run([cluster.python, SCENES, "ask_service"], KILL, env={"PORT": str(cluster.port)})
    assert (result.returncode, blamed(cluster)[:2]) == (124, ("rank-absent", [1]))


def test_collect_tells_a_slow_rank_from_a_hang(cluster):
    launcher = cluster.start(*job(cluster, "lag"))
    read_until(launcher.stdout, b"step 2/")
    result = cluster.ranklane("collect", "--pid", launcher.pid, "--out", cluster.out)
    assert "the job is moving, and rank 1 is slow" in result.stderr
    verdict = diagnose_paths([cluster.out]).verdict
    assert (verdict.summary, verdict.culprit_ranks) == ("The job is moving, and rank 1 is slow", [])


def test_a_job_that_recovers_has_one_link_which_says_so(cluster, tmp_path):
    with Server(tmp_path / "server") as server:
        flags = "--stall-after 5s --name nightly --tag a --tag b --ci-url https://ci.test/7"
        wrapper = cluster.start_run(job(cluster, "pause"), flags, env={"RANKLANE_BASE_URL": server.url})
        read_until(wrapper.stderr, b"the evidence is in")
        (stalled,) = server.http.get(DIAGNOSES).json()["diagnoses"]
        assert server.settled(stalled["id"])["report"]["verdict"]["cause"] == "rank-absent"
        (cluster.home / "go").touch()
        result = cluster.finish(wrapper)
        answer = server.settled(stalled["id"])
        assert (result.returncode, server.http.get(DIAGNOSES).json()["total"]) == (0, 1)
    assert [answer[field] for field in ("name", "tags", "ci_url", "exit_code")] == ["nightly", ["a", "b"], "https://ci.test/7", 0]  # fmt: skip
    assert re.fullmatch(r"The job finished, after it recovered from a stall of \d+ seconds", answer["report"]["verdict"]["summary"])  # fmt: skip
    assert answer["url"] in result.stderr
