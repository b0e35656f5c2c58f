"""The same job, saved another way, gets the same verdict, with evidence that points at the right lines."""

import gzip
import json
import random
import re
from collections import defaultdict
from functools import cache

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.resources import SAMPLES
from parsers.producers import all_patterns
from parsers.scan import blocks, folding
from parsers.sources import InputError
from parsers.sources.envelopes import without_envelopes
from tests.support.archives import tar_of, zip_of
from tests.support.jobs import lines, report_of, sample_files, steps, timeouts, traceback, verdict_of

NAMES = sorted(path.parent.name for path in SAMPLES.glob("*/expect.json"))
COLOURS = re.compile(r"\x1b\[[\d;]*m")
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@cache
def original(name):
    verdict = report_of(sample_files(name)).verdict
    return verdict.cause, verdict.culprit_ranks


def is_log(name, data):
    return not data.startswith((b"\x80", b"{", b"[{", b"[\n")) and not re.search(
        "dmesg|kernel|ras|sacct|spy|stack", name
    )


def each_log(change):
    return lambda files: {name: change(data.decode()) if is_log(name, data) else data for name, data in files.items()}


def each_line(change):
    return each_log(
        lambda text: "".join(f"{change(line, n)}\n" for n, line in enumerate(text.split("\n")[:-1])).encode()
    )


def docker(line, _):
    return json.dumps({"log": line + "\n", "stream": "stdout", "time": ""}, separators=(",", ":"))


def coloured(line, number):
    return f"\x1b[3{number % 7}m{line}\x1b[0m"


CHANGES = {
    "utf-16": each_log(lambda text: text.replace("\n", "\r\n").encode("utf-16")),
    "bom and crlf": each_log(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    "cr": each_log(lambda text: text.replace("\n", "\r").encode() if "\r" not in text else text.encode()),
    "stray bytes": each_log(lambda text: text.encode().replace(b"\n", b"\n\x00", 5) + b"\xff\xfe"),
    "title, no last newline": each_log(lambda text: f"user@login:~$ cat job.log\n{text.rstrip()}".encode()),
    "colours": each_line(coloured),
    "docker": each_line(docker),
    "lost colours": each_line(lambda line, _: f"[36m[0m{line}"),
    "gzip": lambda files: {name: gzip.compress(data) for name, data in files.items()},
    "tar.zst": lambda files: {"all": zstandard.compress(tar_of(files))},
    "zip in tar": lambda files: {"all": tar_of({"inner": zip_of(files)})},
}


def assert_evidence_points_at_its_lines(report, files):
    for evidence in (evidence for finding in report.findings for evidence in finding.evidence if evidence.line):
        data = files[evidence.file]
        line = data.decode("utf-16" if data[:2] == b"\xff\xfe" else "utf-8", "replace").split("\n")[evidence.line - 1]
        line = json.loads(line)["log"] if line.startswith('{"log"') else line
        assert evidence.text[-30:].strip() in COLOURS.sub("", line)


@pytest.mark.parametrize("name", NAMES)
def test_saving_a_sample_another_way_changes_nothing(name, monkeypatch):
    dice = random.Random(name)
    for label in dice.sample(sorted(CHANGES), 4):
        files = CHANGES[label](sample_files(name))
        monkeypatch.setattr(blocks, "BLOCK_BYTES", dice.randrange(1500, 9000))
        report = report_of(files)
        assert (report.verdict.cause, report.verdict.culprit_ranks) == original(name), label
        if "all" not in files and label not in ("gzip", "cr"):
            assert_evidence_points_at_its_lines(report, files)


COPIES = {
    "indented": lambda line, _: f"    {line}",
    "quoted": lambda line, _: f"> {line}".rstrip(),
    "cat -n": lambda line, number: f"{number + 1:6}\t{line}",
    "grep -n": lambda line, number: f"{number + 1}:{line}",
    "kaggle": lambda line, number: f"{number / 3:.1f}s\t{number + 1}\t{line}",
    "buildkite": lambda line, number: f"\x1b_bk;t={1773478200000 + number}\x07{line}",
    "padded": lambda line, _: f"{line}   ",
    "typeset": lambda line, _: re.sub('"(.*?)"', "\u201c\\1\u201d", line).replace("  ", "\xa0\xa0"),
}


@pytest.mark.parametrize("name", NAMES)
def test_what_copying_does_to_each_line_changes_nothing(name):
    for label in random.Random(name).sample(sorted(COPIES), 3):
        assert verdict_of(each_line(COPIES[label])(sample_files(name))) == original(name), label


@pytest.mark.parametrize(
    "prefix",
    [
        "Mar 14 09:10:00 box run.sh[4021]: ",
        "2026-03-14T09:10:00+0100 box run.sh[4021]: ",
        "gpu\tTrain it\t2026-03-14T09:10:00.1234567Z ",
    ],
)
def test_the_journal_and_githubs_cli_give_their_time_and_hide_nothing(prefix):
    report = report_of(lines(prefix + line for line in ["step 1 loss 2.0", *traceback("KeyError: 'label'", rank=2)]))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-exception", [2])
    assert report.attempts[0].timed


@pytest.mark.parametrize("form", ["{}00\t2.5\n", "1{}:00:00 saved\n", "{}: ready\n"])
def test_numbers_that_are_the_logs_own_stay(form):
    text = "".join(map(form.format, range(1, 6))).encode()
    assert b"".join(without_envelopes([text], text)) == text


def with_rank_prefixes(name):
    files = sample_files(name)
    return len(files) == 1 and b"[rank1]:" in next(iter(files.values()))


@pytest.mark.parametrize("name", list(filter(with_rank_prefixes, NAMES)))
@pytest.mark.parametrize("prefix", ["[pod/trainer-0/main] ", "##[debug]", "trainer-1  | "])
def test_a_known_prefix_around_a_whole_log_changes_nothing(name, prefix):
    files = each_line(lambda line, _: prefix + line)(sample_files(name))
    report = report_of(files)
    assert (report.verdict.cause, report.verdict.culprit_ranks) == original(name)
    assert_evidence_points_at_its_lines(report, files)


@pytest.mark.parametrize(
    "name",
    [
        "cuda-oom",
        "rank-exception",
        "collective-mismatch",
        "collective-mismatch-fingerprint",
        "rank-absent",
        "storage-error",
        "model-mismatch",
    ],
)
def test_known_messages_are_found_under_an_unknown_prefix(name):
    report = report_of(each_line(lambda line, number: f"<{number * 0.37:.1f}s>\t{line}")(sample_files(name)))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == original(name)


def labelled(name):
    files = sample_files(name)
    text = next(iter(files.values())).decode(errors="replace")
    return (
        len(files) == 1
        and re.search(r"(?m)^ ?1: ", text)
        and "torch/distributed/run.py" not in text
        and "[default" not in text
    )


@pytest.mark.parametrize("name", list(filter(labelled, NAMES)))
def test_splitting_a_log_by_rank_changes_nothing(name):
    split = defaultdict(str)
    for line in next(iter(sample_files(name).values())).decode().split("\n"):
        label = re.match(r" *(\d+): ", line)
        split[f"rank{label[1]}.log" if label else "srun.log"] += line[label.end() if label else 0 :] + "\n"
    report = report_of(split)
    assert (report.verdict.cause, report.verdict.culprit_ranks) == original(name)
    assert_evidence_points_at_its_lines(report, {file: text.encode() for file, text in split.items()})


@pytest.mark.parametrize("width", [80, 120, 183])
def test_lines_that_a_terminal_wrapped_are_put_together(width):
    log = [*timeouts([0, 1, 3]), *timeouts([2], operation="BROADCAST")]
    rows = [line[start : start + width] for line in log for start in range(0, len(line), width)]
    report = report_of(lines(rows))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("collective-mismatch", [2])
    assert rows[report.findings[0].evidence[0].line - 1].startswith("[rank2]:")


def test_one_fatal_line_in_the_middle_of_a_storm_survives_folding(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(folding, "EVENT_ROWS", 200)
    closed = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:{}"
    storm = [line for port in range(500) for rank in (0, 1, 3) for line in traceback(closed.format(port), rank)]
    report = report_of(lines(steps(), storm, traceback("KeyError: 'label'", rank=2), storm))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-exception", [2])
    assert report.findings[0].evidence[0].line == 5 + len(storm) + 6
    assert sum(lane.lines for lane in report.attempts[0].lanes) == 5 + 2 * len(storm) + 6


def survives(data):
    try:
        report = report_of(data)
    except InputError:
        return True
    return bool(report.model_dump_json()) and report.findings[0].id == report.verdict.cause


HEADS = [
    b"",
    b"\x1f\x8b\x08",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"\xff\xfe",
    b'{"log":"',
    b'{"pg_config":',
    bytes(257) + b"ustar",
]


@settings(SEEDED, max_examples=150)
@given(st.sampled_from(HEADS), st.binary(max_size=2000))
def test_arbitrary_bytes_give_a_report_or_a_clear_refusal(head, data):
    assert survives(head + data)


KNOWN = [text for pattern in all_patterns() for text in pattern.examples]
KNOWN += [
    line
    for name in NAMES
    for data in sample_files(name).values()
    for line in data.decode(errors="ignore").split("\n")[::9]
]
PREFIXES = [
    "",
    "",
    "",
    "[rank0]: ",
    "[rank2]:",
    "1: ",
    "[default1]:",
    "n1:7:7 [0] NCCL WARN ",
    "2026-02-28 23:59:59 ",
    "\r",
]


@pytest.mark.parametrize("seed", range(200))
def test_known_lines_in_any_order_and_with_any_numbers_give_a_report(seed):
    dice = random.Random(seed)

    def number(match):
        return dice.choice(["0", "1", "7", "99999", "9" * 30]) if dice.random() < 0.08 else match[0]

    chosen = (dice.choice(PREFIXES) + re.sub(r"\d+", number, dice.choice(KNOWN)) for _ in range(dice.randrange(1, 60)))
    files = defaultdict(str)
    for line in chosen:
        files[dice.choice(["job.log", "job.log", "rank1.log", "a/attempt_1/0/stderr.log"])] += (
            line[: dice.choice([None, None, 70])] + "\n"
        )
    assert survives(files)
