"""Files, archives and encodings, as people really have them."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import struct
import tracemalloc

import pytest
import zstandard

from app.diagnosis import diagnose
from parsers.scan import blocks
from parsers.sources import Dump, Input, InputError, Intake, LimitExceeded, Limits, inputs_from_paths, read_documents
from tests.support.archives import tar_of, zip_of
from tests.support.jobs import inputs_of, lines, report_of, traceback

TEXT = "".join(f"line {number} {random.Random(number).random()}\n" for number in range(20_000)).encode()
FAILURE = lines(traceback("KeyError: 'label'", rank=1))
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


def read(files, **limits):
    intake = Intake(Limits(**limits))
    documents = read_documents(inputs_of(files), intake)
    found = {d.name: d.data if isinstance(d, Dump) else b"".join(d.chunks) for d in documents}
    return found, {problem.name: (problem.kind, problem.reason) for problem in intake.problems}


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_recognised_by_content_and_streams_may_be_joined(compress):
    assert read({"log.txt": compress(TEXT) + compress(b"end\n")}) == ({"log.txt": TEXT + b"end\n"}, {})


def test_archives_nest():
    inner = zip_of({"b/x.log.gz": gzip.compress(b"x\n")})
    found, problems = read({"all": gzip.compress(tar_of({"./a.log": b"a\n", "more.zip": inner}))})
    assert (found, problems) == ({"all/a.log": b"a\n", "all/more.zip/b/x.log.gz": b"x\n"}, {})


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lzma.compress,
        zstandard.compress,
        lambda data: tar_of({"x": data}),
        lambda data: zip_of({"x": data}),
        lambda data: gzip.compress(tar_of({"x": data})),
    ],
)
def test_what_can_be_read_of_a_truncated_archive_is_used(pack):
    whole = pack(TEXT)
    found, problems = read({"logs": whole[: len(whole) * 3 // 4]})
    (text,) = found.values()
    assert TEXT.startswith(text) and len(text) > len(TEXT) / 3
    assert problems["logs"][0] == "truncated"


def test_a_whole_tar_is_not_called_truncated_and_one_cut_between_members_is():
    whole = tar_of({"a": b"a\n", "b": b"b\n"})
    assert read({"t": whole})[1] == {}
    assert read({"t": whole[:1024]})[1]["t"][0] == "truncated"


def test_a_broken_member_does_not_cost_the_others():
    broken = bytearray(zip_of({"bad.log": TEXT, "good.log": b"good\n"}))
    broken[40:60] = b"\xff" * 20
    found, problems = read({"z": bytes(broken)})
    assert found == {"z/good.log": b"good\n"}
    assert list(problems) == ["z/bad.log"]


def test_paths_and_links_in_an_archive_are_only_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_text("private\n")
    found, problems = read({"t": tar_of({"../escape.log": b"x\n"}, link=str(tmp_path / "secret"))})
    assert found == {"t/../escape.log": b"x\n"}
    assert "link" in problems["t/link"][1]
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zip_of({"model/data.pkl": b"\x80\x02}"}), "a checkpoint"),
        (struct.pack("<Q", 40) + b'{"weight":{"dtype":"F32"}}', "a checkpoint"),
        (b"\x7fELF" + bytes(12) + b"\x04\x00" + bytes(100), "a core file"),
        (random.Random(1).randbytes(5000), "binary data"),
        (b" \n\n", "empty"),
        (pickle.dumps({"weights": [1]}, 2), "not a Flight Recorder dump"),
    ],
)
def test_what_is_no_log_is_listed_with_the_reason_and_the_rest_is_diagnosed(content, reason):
    report = report_of({"other": content, "job.log": FAILURE})
    assert report.verdict.culprit_ranks == [1]
    assert [(problem.name, reason in problem.reason) for problem in report.file_problems] == [("other", True)]
    with pytest.raises(InputError, match=reason):
        report_of({"other": content})


def test_two_files_of_one_name_both_count():
    assert read([("out", b"a\n"), ("out", b"b\n")])[0] == {"out": b"a\n", "out (2)": b"b\n"}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_ascii_is_read_from_utf16_with_no_mark(encoding):
    assert read({"log": "step 1\nnext\n".encode(encoding)})[0] == {"log": b"step 1\nnext\n"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encodings_become_utf8(encoding):
    assert read({"log": "step 1 █ loss 2.5\nnext\n".encode(encoding)})[0] == {
        "log": "step 1 █ loss 2.5\nnext\n".encode()
    }


def test_stray_bytes_and_holes_leave_a_log_a_log():
    found, _ = read({"log": bytes(9000) + b"a long and perfectly ordinary line of text \xff\n"})
    assert found == {"log": "a long and perfectly ordinary line of text \ufffd\n".encode()}


def test_container_logs_lose_their_envelopes_and_keep_their_line_numbers():
    stamp = "2026-03-14T09:00:00.1Z"
    cri = lines(f"{stamp} stdout P one ", f"{stamp} stderr F two", f"{stamp} stdout F more")
    records = [("one ", "stdout"), ("two\n", "stderr"), ("more\n", "stdout")]
    docker = lines(json.dumps({"log": log, "stream": stream, "time": stamp}) for log, stream in records)
    expected = lines(f"{stamp} one more", f"{stamp} two", "").encode()
    assert read({"cri": cri, "docker": docker})[0] == {"cri": expected, "docker": expected}


@pytest.mark.parametrize(
    ("files", "limit", "setting"),
    [
        ({"x": gzip.compress(bytes(50_000_000))}, {"max_bytes": 1_000_000}, "RANKLANE_MAX_BYTES"),
        (
            {"x": gzip.compress(tar_of({"core": b"\x7fELF" + bytes(9_000_000)}))},
            {"max_bytes": 1_000_000},
            "RANKLANE_MAX_BYTES",
        ),
        ({"x": tar_of({str(number): b"x\n" for number in range(11)})}, {"max_files": 10}, "RANKLANE_MAX_FILES"),
        ({"x": zip_of({"y": tar_of({"z": zip_of({"w": tar_of({"v": b"x\n"})})})})}, {}, "RANKLANE_MAX_DEPTH"),
    ],
)
def test_a_passed_limit_is_named(files, limit, setting):
    with pytest.raises(LimitExceeded, match=setting):
        read(files, **limit)


def test_a_very_long_line_is_never_held_whole_and_its_end_is_still_read(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1_000_000)

    class LongLine(io.RawIOBase):
        parts = iter([b"x" * 1_000_000] * 100 + [f" {FAILURE}".encode()])

        def read(self, size):
            return next(self.parts, b"")

    intake = Intake()
    tracemalloc.start()
    report = diagnose(read_documents([Input("log", LongLine)], intake), intake).report
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.verdict.culprit_ranks, report.findings[0].evidence[0].line) == ([1], 6)
    assert peak < 50_000_000


class Exploit:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pickle_never_loads_a_global(tmp_path):
    found, problems = read({"trace_0": pickle.dumps({"entries": [Exploit(str(tmp_path / "made"))]}, 2)})
    assert (found, list(tmp_path.iterdir())) == ({}, [])
    assert "Python objects" in problems["trace_0"][1]


def doubling(depth):
    tree = ["x"]
    for _ in range(depth):
        tree = [tree] * 100
    return tree


@pytest.mark.parametrize(
    "raw",
    [
        pickle.dumps({"pg_config": {}, "entries": [], "tree": doubling(6)}, 2),
        b"\x80\x02}(X\x09\x00\x00\x00pg_config" + b"]" * 100_000 + b"a" * 99_999 + b"u.",
        b"\x80\x02})" + b"\x85" * 2_000_000 + b"K\x01s.",
        b"\x80\x02}r\xff\xff\xff\x7f.",
        pickle.dumps({"pg_config": {}, "entries": []}, 2)[:-6],
    ],
    ids=["shared", "deep", "deep key", "memo", "cut"],
)
def test_a_hostile_pickle_is_skipped_and_the_next_is_still_read(raw):
    found, problems = read({"trace_0": raw, "trace_1": pickle.dumps({"pg_config": {}, "entries": []}, 2)})
    assert (list(found), list(problems)) == (["trace_1"], ["trace_0"])


def test_a_folder_is_named_from_its_top_and_a_missing_path_is_an_error(tmp_path):
    (tmp_path / "node0").mkdir()
    (tmp_path / "node0" / "out.log").write_text("x\n")
    assert [source.name for source in inputs_from_paths([tmp_path])] == ["node0/out.log"]
    with pytest.raises(InputError, match="nothing: No such file"):
        inputs_from_paths([tmp_path / "nothing"])
