"""The rows. Each function's docstring is its line in the table."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import inputs
from tests.benchmarks.bench import GB, GREP, MB, Limit, NotRun, Result, analyze, grep, shell
from tests.benchmarks.measuring import in_turn, run
from tests.benchmarks.served import upload, viewer


def _against_grep(bench, given, times, megabytes):
    cost, baseline = in_turn(bench.repeats, analyze(given), grep(given))
    limits = [Limit(cost.seconds / baseline.seconds, times, "× grep"), Limit(cost.peak_bytes / MB, megabytes, " MB")]
    return Result(cost, baseline, limits)


def _against_chatter(bench, given):
    cost, baseline = in_turn(bench.repeats, analyze(given), analyze(bench.log(inputs.chatter, 1024, GB)))
    limits = [Limit(cost.seconds / baseline.seconds, 3, "× the time"), Limit(cost.peak_bytes / MB, 800, " MB")]
    return Result(cost, baseline, limits)


def chatter(bench):
    """1 GB, 1,024 ranks, application output"""
    return _against_grep(bench, bench.log(inputs.chatter, 1024, GB), times=3.5, megabytes=600)


def coll(bench):
    """1 GB, 1,024 ranks, nearly all COLL lines"""
    return _against_grep(bench, bench.log(inputs.coll, 1024, GB), times=3.5, megabytes=600)


def ranks(bench):
    """1 GB, 16,384 ranks"""
    return _against_grep(bench, bench.log(inputs.chatter, 16_384, GB), times=6, megabytes=800)


def huge(bench):
    """1 GB, 100,000 ranks"""
    return _against_grep(bench, bench.log(inputs.chatter, 100_000, GB), times=15, megabytes=2000)


def templates(bench):
    """1 GB of random file names and generated text, against `chatter`"""
    return _against_chatter(bench, bench.log(inputs.templates, 1024, GB))


def export(bench):
    """1 GB as a JSON-lines export, against `chatter`"""
    return _against_chatter(bench, bench.log(inputs.export, 1024, GB, "job.jsonl"))


def archive(bench):
    """1 GB as 4,096 files in a .tar.gz"""
    given = bench.log(inputs.archive, 4096, GB, "job.tar.gz")
    cost, baseline = in_turn(bench.repeats, analyze(given), shell(f'tar -xzOf "$1" | {GREP}', given.path))
    return Result(cost, baseline, [Limit(cost.seconds / baseline.seconds, 4, "× tar and grep")])


def storm(bench):
    """200 MB of the same tracebacks and WARNs from 1,024 ranks"""
    return _against_grep(bench, bench.log(inputs.storm, 1024, 200 * MB), times=12, megabytes=600)


def growth(bench):
    """2 GB against 200 MB"""
    large, small = (analyze(bench.log(inputs.chatter, 1024, size)) for size in (2 * GB, 200 * MB))
    cost, baseline = in_turn(bench.repeats, large, small)
    time, memory = cost.seconds / baseline.seconds, cost.peak_bytes / baseline.peak_bytes
    return Result(cost, baseline, [Limit(time, 11, "× the time"), Limit(memory, 1.5, "× the memory")])


def start(bench):
    """A 100-line log, whole process"""
    given = inputs.cached(bench.cache, inputs.hundred_lines, "job.log")
    cost, baseline = in_turn(bench.repeats, analyze(given), lambda: run([sys.executable, "-c", "import fastapi"])[0])
    return Result(cost, baseline, [Limit(cost.seconds / baseline.seconds, 1, "× importing FastAPI")])


def recorder(bench):
    """192 Flight Recorder dumps of 2,000 entries"""
    python = os.environ.get("RANKLANE_TEST_TORCH_PYTHON")
    if not python or not (torchfrtrace := Path(python).with_name("torchfrtrace")).exists():
        raise NotRun("set RANKLANE_TEST_TORCH_PYTHON to a Python that has torchfrtrace beside it")
    given = inputs.cached(bench.cache, inputs.dumps, "traces", bench.scaled(24, 2), bench.scaled(2000, 20))

    def trace():
        cost, output = run(["bash", "-c", '"$1" "$2" 2>&1', "bash", torchfrtrace, given.path])
        if f"missing ranks: {{{given.culprit}}}" not in output.decode():
            raise inputs.WrongAnswer(f"torchfrtrace does not name rank {given.culprit}")
        return cost

    cost, baseline = in_turn(bench.repeats, analyze(given), trace)
    return Result(
        cost, baseline, [Limit(baseline.seconds / cost.seconds, 5, "× as fast as torchfrtrace", at_least=True)]
    )


def wrapped(bench):
    """A job of 20 s that prints 50,000 lines a second, under `ranklane run`"""
    job = [sys.executable, Path(__file__).with_name("printing_job.py")]
    rounds = int(run([*job, "calibrate"])[1])
    job += [str(rounds), str(bench.scaled(1_000_000))]
    with TemporaryDirectory() as folder:
        wrapper = [Path(sys.executable).with_name("ranklane"), "run", "--kill", "--out", folder, "--"]
        cost, baseline = in_turn(
            bench.repeats, *(shell('"${@:2}" > "$1/out"', folder, *each) for each in (wrapper + job, job))
        )
    return Result(cost, baseline, [Limit(cost.seconds / baseline.seconds, 1.05, "× the bare job")])


_ON_LARGE_LOGS = (chatter, coll, ranks, huge, templates, export, archive, storm, growth)
ROWS = {row.__name__: row for row in (*_ON_LARGE_LOGS, start, upload, viewer, recorder, wrapped)}
