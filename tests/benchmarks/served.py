"""The rows that go through a real server."""

from contextlib import contextmanager
from dataclasses import replace
from random import Random
from tempfile import TemporaryDirectory

from tests.benchmarks import inputs
from tests.benchmarks.bench import GB, MB, Limit, Result, analyze
from tests.benchmarks.measuring import in_turn, measuring
from tests.support.server import DIAGNOSES, Server

LINES_A_ROUND = 20
LONGEST_WAIT = 600


@contextmanager
def _warm_server(bench):
    """A server that has already started its worker."""
    small = inputs.cached(bench.cache, inputs.hundred_lines, "job.log")
    with TemporaryDirectory(dir=bench.cache) as folder, Server(folder) as server:
        _send(server, small)
        yield server


def _send(server, given):
    with given.path.open("rb") as log:
        query = {"filename": given.path.name, "wait": LONGEST_WAIT}
        answer = server.http.post(DIAGNOSES, content=_blocks(log), params=query, timeout=None).raise_for_status().json()
    if answer["status"] != "done":
        raise inputs.WrongAnswer(f"the diagnosis is {answer['status']}: {answer['error']}")
    given.check(answer["report"])
    return answer


def _blocks(file):
    while block := file.read(MB):
        yield block


def _bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def upload(bench):
    """Upload of 1 GB, until its link is ready"""
    given, stored = bench.log(inputs.chatter, 1024, GB), []

    def work():
        with _warm_server(bench) as server:
            before = _bytes_in(server.data_dir)
            with measuring(server.process.pid) as cost:
                _send(server, given)
            server.stop()  # It may still be removing its temporary files.
            stored.append(_bytes_in(server.data_dir) - before)
        return cost

    cost, baseline = in_turn(bench.repeats, work, analyze(given))
    share = 100 * max(stored) / given.path.stat().st_size
    return Result(
        cost, baseline, [Limit(cost.seconds / baseline.seconds, 2, "× analyze"), Limit(share, 25, "% stored")]
    )


def viewer(bench):
    """Opening a line, 1 GB log against 1 MB log"""
    logs = bench.log(inputs.chatter, 1024, GB), inputs.cached(bench.cache, inputs.chatter, "job.log", 64, MB)
    with _warm_server(bench) as server:
        cost, baseline = in_turn(bench.repeats, *(_opener(server, given) for given in logs))
    return Result(cost, baseline, [Limit(cost.seconds / baseline.seconds, 2, "× the time")])


def _opener(server, given):
    answer, rng = _send(server, given), Random(0)
    [file] = answer["report"]["files"]

    def work():
        with measuring(server.process.pid) as cost:
            for line in rng.sample(range(1, file["lines"] + 1), LINES_A_ROUND):
                page = server.http.get(f"/d/{answer['id']}/log", params={"file": file["name"], "line": line})
                if f">{line}<" not in page.raise_for_status().text:
                    raise inputs.WrongAnswer(f"the viewer does not show line {line}")
        return replace(cost, seconds=cost.seconds / LINES_A_ROUND)

    return work
