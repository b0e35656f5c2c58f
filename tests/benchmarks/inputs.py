"""The benchmark's inputs. Each is generated once, and kept with its right verdict."""

import hashlib
import io
import json
import pickle
import shutil
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.benchmarks.big_job import GPUS, BigJob
from tests.simulator.faults.waiting import stall_without
from tests.simulator.job import random_job
from tests.simulator.printing import recorder
from tests.simulator.run import Run


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Input:
    path: Path
    cause: str
    culprit: int

    def check(self, report):
        found = report["verdict"]["cause"], report["verdict"]["culprit_ranks"]
        if found != (self.cause, [self.culprit]):
            raise WrongAnswer(f"{found[0]} on ranks {found[1][:8]}, not {self.cause} on rank {self.culprit}")


def cached(cache, generate, name, *arguments):
    """`generate(path, *arguments)` writes the input and returns its cause and culprit."""
    folder = cache / "-".join(map(str, [generate.__name__, *arguments]))
    label, version = folder / "label.json", _generators_version()
    if not label.exists() or json.loads(label.read_text())["version"] != version:
        print(f"generating {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        label.write_text(json.dumps({"version": version, "verdict": generate(folder / name, *arguments)}))
    return Input(folder / name, *json.loads(label.read_text())["verdict"])


def _generators_version():
    sources = [Path(__file__), Path(__file__).with_name("big_job.py"), Path(recorder.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _hang(job, lines_of, size, shipped=lambda rank, text: text):
    """(rank, text) for a job of `size` bytes, in which the culprit misses an all-reduce."""
    start = [(rank, shipped(rank, job.start_up(rank))) for rank in job.ranks]
    yield from start
    size -= sum(len(text) for _, text in start)
    while size > 0 or not job.steps:
        step = job.step(lambda rank, now: shipped(rank, lines_of(rank, now)))
        size -= sum(len(text) for _, text in step)
        yield from step
    yield from ((rank, shipped(rank, job.time_out(rank))) for rank in job.ranks)


def _write(path, texts):
    with path.open("w") as log:
        log.writelines(text for _, text in texts)


def chatter(path, ranks, size):
    job = BigJob(ranks)
    _write(path, _hang(job, job.progress, size))
    return "rank-absent", job.culprit


def coll(path, ranks, size):
    job = BigJob(ranks)
    _write(path, _hang(job, job.collectives, size))
    return "rank-absent", job.culprit


def templates(path, ranks, size):
    job = BigJob(ranks)
    _write(path, _hang(job, job.novelties, size))
    return "rank-absent", job.culprit


def export(path, ranks, size):
    """`size` bytes of records as Fluent Bit ships them, from a pod for each node."""
    job = BigJob(ranks)

    def records(rank, text):
        time = job.clock(600 * ("Watchdog" in text))
        pod = {"namespace_name": "training", "pod_name": f"pretrain-worker-{rank // GPUS}"}
        fields = {"time": f"{time:%Y-%m-%dT%H:%M:%S}.{job.rng.randrange(10**9):09}Z", "stream": "stdout"}
        return "".join(f"{json.dumps(fields | {'log': line, 'kubernetes': pod})}\n" for line in text.splitlines(True))

    _write(path, _hang(job, job.progress, size, records))
    return "rank-absent", job.culprit


def hundred_lines(path):
    job = BigJob(4)
    texts = [(rank, job.start_up(rank)) for rank in job.ranks]
    texts += [text for _ in range(4) for text in job.step(job.progress)][:14]
    _write(path, texts + [(rank, job.time_out(rank)) for rank in job.ranks])
    return "rank-absent", job.culprit


def archive(path, ranks, size):
    job, logs = BigJob(ranks, labelled=False), [bytearray() for _ in range(ranks)]
    for rank, text in _hang(job, job.progress, size):
        logs[rank] += text.encode()
    with tarfile.open(path, "w:gz", compresslevel=6) as tar:
        for rank, log in enumerate(logs):
            member = tarfile.TarInfo(f"logs/rank{rank}.log")
            member.size = len(log)
            tar.addfile(member, io.BytesIO(log))
    return "rank-absent", job.culprit


def storm(path, ranks, size):
    """One rank runs out of memory, once. Every other rank then complains about it, over and over."""
    job = BigJob(ranks)
    with path.open("w") as log:
        size -= log.write("".join(map(job.start_up, job.ranks)))
        size -= log.write("".join(text for _ in range(5) for _, text in job.step(job.progress)))
        size -= log.write(job.out_of_memory())
        complaints = [job.lose_peer(rank) for rank in job.ranks]
        for _ in range(max(size // sum(map(len, complaints)), 1)):
            job.rng.shuffle(complaints)
            log.writelines(complaints)
    return "cuda-oom", job.culprit


def dumps(path, nodes, entries):
    """Tensor-parallel within each node of 8 GPUs, and data-parallel across them. Every ring has wrapped."""
    fixed = {"torch": (2, 10), "nodes": nodes, "gpus": 8, "tensor": 8, "pipeline": 1, "skew": 0, "steps": entries // 5}
    rng = Random(0)
    run = Run(random_job(rng, {name: [value] for name, value in fixed.items()}), rng)
    culprit = rng.choice(run.ranks)
    stall = stall_without(run, 3600, [culprit])
    path.mkdir()
    for rank in run.ranks:
        content = recorder.dump(run.job, rank, stall, entries)
        (path / f"nccl_trace_rank_{rank.number}").write_bytes(pickle.dumps(content, protocol=2))
    return "rank-absent", culprit.number
