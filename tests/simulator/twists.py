"""Changes to a played job that should change nothing in its diagnosis. Each gives the job's files."""

import re
from dataclasses import replace
from datetime import timedelta

from tests.simulator.faults import FAULTS
from tests.simulator.layouts import lay_out
from tests.simulator.printing.python import frames, stamp, traceback
from tests.simulator.run import Run

SYLLABLES = [
    ["zu", "bik", "mol", "tra", "fen", "qo", "dux"],
    ["шаг", "ко", "ми", "дра"],
    ["步", "数", "损", "失", "轮"],
]
KEPT = {"INFO", "it", "nan", "NAN"}  # A logger's and tqdm's own.


def inventor(dice):
    syllables, words = dice.choice(SYLLABLES), {}

    def invent(word):
        while word not in words:
            new = "".join(dice.choices(syllables, k=dice.randint(2, 4)))
            if new not in words.values():
                words[word] = new
        return words[word]

    return lambda text: re.sub(r"(?<![\d.])[A-Za-z][A-Za-z_]+", lambda m: m[0] if m[0] in KEPT else invent(m[0]), text)


def invented_words(run, dice):
    """A size that one rank alone states cannot be known by its shape, so only a roll call is reworded."""
    reword = inventor(dice)
    tags = ("progress", "world-size") if run.job.trainer == "every-rank" else ("progress",)
    for line in run.lines:
        line.text = reword(line.text) if line.tag in tags and line.stream != "nccl" else line.text
    return lay_out(run)


def progress_times(run):
    return sorted({round(line.time) for line in run.lines if line.tag == "progress" and line.attempt == run.attempt})


def caught_traceback(run, dice):
    """It starts at the entry point, as an uncaught one does, and the job trains on."""
    times = progress_times(run)
    if len(times) > 4:
        error = dice.choice(
            [
                "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
                "OSError: [Errno 5] Input/output error: '/data/part-7'",
                "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
            ]
        )
        run.say(dice.choice(run.ranks), dice.choice(times[:-4]) + 0.6, traceback(frames(run.job, "peek"), error))
    return lay_out(run)


def monitor(run, dice):
    """A thread of one rank, which ticks for as long as that rank lives."""
    rank, every = dice.choice(run.ranks), dice.choice([7, 30, 60])
    text = dice.choice(
        ["[sysmon] sample {n}: gpu util {a}% mem {b:.1f} GiB", "heartbeat {n} rss={b:.2f}", "load {b:.2f}, {a} threads"]
    )
    text = text if dice.random() < 0.5 else inventor(dice)(text)
    end = min(run.exits[rank].time, max(line.time for line in run.lines))
    for n, time in enumerate(range(int(run.began) + 10, int(end), every)):
        said = text.format(n=n, a=dice.randrange(100), b=dice.uniform(10, 70))
        run.say(rank, time, f"{stamp(run.job.clock(rank.host, time))} INFO {said}", "stdout")
    return lay_out(run)


def earlier_run(run, dice):
    """The day before, the same job ran out of memory. Its logs have another job's id, or were appended to."""
    job = run.job
    hosts = [replace(host, launcher_pid=host.launcher_pid + 5000) for host in job.hosts]
    job = replace(
        job, hosts=hosts, start=job.start - timedelta(days=1), id=job.id - dice.choice([0, 40]), nccl_files=False
    )
    earlier = Run(replace(job, evidence="none", kernel_logs=False, steps=max(job.steps, 8) * 2), dice)
    FAULTS["cuda-oom"].play(earlier)
    before, files = lay_out(earlier), lay_out(run)
    before = {name: text for name, text in before.items() if not name.endswith("torchrun.log")}  # It is written anew.
    return {name: before.get(name, b"") + files.get(name, b"") for name in before | files}


TWISTS = [invented_words, caught_traceback, monitor, earlier_run]
