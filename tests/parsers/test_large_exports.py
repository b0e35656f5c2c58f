"""Like JSON lines are read all at once and sorted on disk, which gives the logs that reading them one by one does."""

import json
from datetime import datetime, timedelta, timezone
from random import Random

import pytest

from parsers.sources import Intake, read_documents
from parsers.sources.exports import batches, ordering
from tests.support.jobs import inputs_of

START = datetime(2026, 3, 14, 8, tzinfo=timezone(timedelta(hours=-7)))
TEXTS = ["step {} loss 2.5\n", 'File "a.py", line {}', "two\nlines {}", "naïve ✓ {}", "nul\x00{}", '{{"step": {}}}', ""]
ODD_LINES = [
    {"time": "2026-03-14T15:00:09.5Z", "log": "with a traceback", "exc_info": "Traceback\nValueError", "pod": "a"},
    {"time": "Mar 14, 2026 @ 15:00:09.000", "log": "another wording of time", "pod": "a"},
    {"time": None, "log": "no time", "pod": "b"},
    {"time": "2026-03-14T15:00:09Z", "log": [27, 91, 109, 104, 105], "pod": "b"},
    {"time": "2026-03-14T15:00:09Z", "log": json.dumps({"message": "inside another"}), "pod": "c"},
    {"time": "2026-03-14T15:00:09Z", "log": "half a character \ud83d"},
]
SHAPES = {
    "a shipper's": lambda at, text, pod: {"time": at.isoformat(), "log": text, "kubernetes": {"pod_name": pod}},
    "flat, in UTC": lambda at, text, pod: {"time": f"{at:%Y-%m-%dT%H:%M:%S.%f}123Z", "log": text, "pod": pod},
    "milliseconds": lambda at, text, pod: {"timestamp": round(at.timestamp() * 1e3), "message": text, "host": pod},
    "seconds": lambda at, text, _: {"ts": at.timestamp(), "msg": text, "level": "info", "caller": None},
    "a script's": lambda at, text, pod: {"asctime": f"{at:%F %T},{at:%f}"[:23], "message": text, "rank": ord(pod) % 4, "step": at.second},
}  # fmt: skip


def export(shape, rng):
    times = [START + timedelta(milliseconds=250 * (number // 2)) for number in range(400)]
    records = [shape(at, rng.choice(TEXTS).format(number), rng.choice("cab")) for number, at in enumerate(times)]
    for odd in ODD_LINES:
        records.insert(rng.randrange(250, 400), odd)
    rng.choice([list.reverse, rng.shuffle, len])(records)
    return "".join(f"{json.dumps(record)}\n" for record in records)


def logs(text):
    documents = read_documents(inputs_of({"export.jsonl": text}), Intake())
    return [(log.name, b"".join(log.chunks).decode().split("\n")) for log in documents]


@pytest.mark.parametrize("ending", ["", '{"time": "2026-03-14T15:00:09Z", "log": oops, "pod": "c"}\n', "a plain line"])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_gives_the_same_logs(shape, ending, monkeypatch):
    text = export(SHAPES[shape], Random(shape + ending)) + ending
    expected, singly, entry = logs(text), [], batches.Schema.entry
    monkeypatch.setattr(batches, "LEAST_ALIKE", 5)
    monkeypatch.setattr(ordering, "BUCKET_BYTES", 8000)
    monkeypatch.setattr(batches.Schema, "entry", lambda self, record: singly.append(record) or entry(self, record))
    assert logs(text) == expected
    assert len(singly) < 150 or "oops" in ending
