"""Which output is work, with the clock in the test's hands."""

import re
import time

import pytest

from app.live.roles import roles_in
from app.live.wrapper.alarm import Alarm
from app.live.wrapper.pulse import Pulse
from parsers.facts import Wait
from parsers.lines import Line, Speaker
from parsers.producers.torch import c10d, gloo

HALT, END = 300, 900


def training(until=HALT):
    return [(at, f"step {at} loss {2 + at % 7 / 10}\n") for at in range(5, until + 1, 5)]


def every(seconds, text, start=0, end=END):
    return [(at, text.format(n=n, noise=at * 7919 % 100)) for n, at in enumerate(range(start, end + 1, seconds))]


def last_work(*streams, progress=None, halted_elsewhere=None):
    start, pulse = time.monotonic() - END, Pulse(progress and re.compile(progress))
    pulse._certain_work, pulse.halted_elsewhere = start, halted_elsewhere and start + halted_elsewhere
    for at, text in sorted((piece for stream in streams for piece in stream), key=lambda piece: piece[0]):
        pulse.add(1, text.encode(), start + at)
    if sample := pulse.sample():
        lines = [line.partition(b" ")[2] for line in sample.splitlines()]
        pulse.learn([(lines[number - 1], role) for number, role in roles_in(sample)], time.monotonic())
    return round(pulse.last_work - start)


@pytest.mark.parametrize(
    "monitor",
    [every(30, "heartbeat\n"), every(30, "tracker ping {n}: {noise} MB\n"), every(20, "still waiting for the lock\n", start=320), every(5, "no such shard; retrying (attempt {n})\n", start=305)],
    ids=["one line again and again", "in words of its own", "begun in the hang", "a retry"],
)  # fmt: skip
def test_what_ticks_on_through_a_hang_is_no_work(monitor):
    assert last_work(training(), monitor) == HALT


@pytest.mark.parametrize(
    "work",
    [
        every(20, "scored {noise}.5 on the held-out set\n", start=320),
        every(2, "dev sample scored {noise}.5\n", 100, 110) + every(2, "dev sample scored {noise}.5\n", 302),
        every(10, "shard {n}/91 written\n"),
        every(20, ".", start=320),
        every(10, "\r{n}%|##   | {n}/100", start=310),
        training(END),
    ],
    ids=["an evaluation", "one that has run before", "a loop with a total", "dots", "a bar", "more training"],
)
def test_any_other_new_output_is_work(work):
    assert last_work(training(), every(30, "heartbeat\n"), work) >= END - 40


def test_a_node_that_prints_no_training_hears_from_the_others_that_it_has_stopped():
    monitor = every(30, "tracker ping: {noise} MB\n")
    assert (last_work(monitor), last_work(monitor, halted_elsewhere=HALT)) == (END, 0)


def test_progress_says_outright_which_lines_are_work():
    assert last_work(training(), every(20, "scored {noise}.5\n", start=320), progress=rb"step \d+") == HALT


def is_an_alarm(*pieces):
    alarm = Alarm()
    for piece in pieces:
        alarm.listen_to(piece.encode())
    return alarm.woken.is_set()


def test_every_timeout_of_a_collective_raises_the_alarm_and_a_setting_does_not():
    patterns = [*c10d.PATTERNS, *gloo.PATTERNS]
    read = {text: pattern.read(Line(Speaker(""), 1, 0, text)) for pattern in patterns for text in pattern.examples}
    timeouts = [
        text for text, facts in read.items() if any(isinstance(f, Wait) and f.ended == "timeout" for f in facts)
    ]
    assert timeouts
    assert [text for text in timeouts if not is_an_alarm(text[:30], text[30:])] == []
    assert not is_an_alarm("timeout=1800 Timeout(ms)=600000 Read timed out. watchdog: on\n")
