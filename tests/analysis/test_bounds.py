"""Small inputs that could cost gigabytes, run through the command under a cap on memory and processor time."""

import gzip
import io
import json
import os
import resource
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import zstandard

from tests.support.jobs import lines, report_of, sample_files, timeouts


def zipped(method, megabytes):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive, archive.open("job.log", "w") as member:
        member.writelines([b"step\n" * 209_715] * megabytes)
    return file.getvalue()


def folders():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for number in range(3000):
            archive.mkdir(str(number))
    return file.getvalue()


def analysed(tmp_path, data, **settings):
    """The status and the output."""
    (file := tmp_path / "input").write_bytes(data)
    environment = os.environ | {f"RANKLANE_{name.upper()}": value for name, value in settings.items()}
    command = [Path(sys.executable).with_name("ranklane"), "analyze", file, "--format=json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        resource.prlimit(run.pid, resource.RLIMIT_CPU, (30, 30))
        resource.prlimit(run.pid, resource.RLIMIT_DATA, (2 * 1024**3, 2 * 1024**3))
        output = run.stdout.read()
        return run.wait(), output


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lambda: zipped(zipfile.ZIP_BZIP2, 12), "RANKLANE_MAX_BYTES"),
        (lambda: zipped(zipfile.ZIP_LZMA, 12), "RANKLANE_MAX_BYTES"),
        (folders, "RANKLANE_MAX_FILES"),
        (lambda: gzip.compress(b'{"pg_config":{},"x":[' + b"[]," * 3_000_000 + b"{}]}"), "than any dump"),
        (lambda: b'[{"owns_gil":' + b"[" * 900 + b'"password=abcdefgh1"' + b"]" * 900 + b"}]", "nested more deeply"),
    ],
    ids=["bzip2 in a zip", "LZMA in a zip", "folders", "a long dump", "a deep dump"],
)
def test_it_is_refused_in_one_line_that_names_the_limit(tmp_path, data, reason):
    status, output = analysed(tmp_path, data(), max_bytes="10MB", max_files="1000")
    assert (status, reason in output, output.count("\n")) == (2, True, 1), output


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_such_a_zip_is_still_read_whole(method):
    report = report_of({"a.zip": zipped(method, 1)})
    assert (report.files[0].lines, report.file_problems) == (209_715, [])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (lines(f"srun: error: n1: tasks {n * 2600}-262143: Killed" for n in range(100)), "rank-killed"),
        (lines("world_size=262144", timeouts(range(4))), "watchdog-timeout"),
    ],
    ids=["ranges of tasks", "a world's size"],
)
def test_a_few_bytes_that_claim_many_ranks_cost_little(tmp_path, log, cause):
    status, output = analysed(tmp_path, log.encode())
    assert (status, json.loads(output)["verdict"]["cause"]) == (0, cause)
    assert len(output) < 10 * 1024**2


def test_gigabytes_of_nuls_are_passed_over(tmp_path):
    data = zstandard.compress(b"step 1\n") + zstandard.compress(bytes(2**26)) * 64
    status, output = analysed(tmp_path, data)
    assert (status, json.loads(output)["files"][0]["bytes"]) == (0, 7)


def test_a_hosts_name_is_quoted_in_a_command():
    name = "n1;touch${IFS}owned;$(id)"
    log = next(iter(sample_files("node-failure").values())).decode().replace("failure on ip-172-31-8-16", f"failure on {name}")  # fmt: skip
    command = report_of({"slurm-1.out": log}).findings[0].advice[0].command
    assert command == f"sbatch --exclude={shlex.quote(name)} …"


def test_a_list_of_lost_hosts_is_each_of_them():
    report = report_of({"slurm-1.out": "step 1\nsrun: error: Node failure on gpu[08-10],cpu7\n"})
    assert report.verdict.culprit_hosts == ["cpu7", "gpu08", "gpu09", "gpu10"]


@pytest.mark.parametrize(
    ("log", "limit"),
    [
        (lines("world_size=300000", timeouts(range(4))), "The limit is 262,144"),
        (lines("world_size=262144", timeouts(range(4))), "262,140 of the 262,144 ranks"),
        (lines("srun: error: n1: tasks 0-4095: Killed"), "the first 1,024"),
    ],
)
def test_ranks_that_are_left_out_get_a_caveat(log, limit):
    assert any(limit in caveat for caveat in report_of({"job.log": log}).verdict.caveats)


def test_what_cannot_be_unpacked_or_decoded_is_given_its_reason():
    parameters = zstandard.ZstdCompressionParameters(window_log=31)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    log = lines(timeouts(range(4))).encode()
    files = {"long.zst": packer.compress(log) + packer.flush(), "mixed.log": "start\n".encode("utf-16") + log}
    reasons = [problem.reason for problem in report_of(files).file_problems]
    assert ("without --long" in reasons[0], "UTF-16" in reasons[1]) == (True, True)


def test_a_full_temporary_folder_is_told_in_one_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("job.log", b"step\n" * 4_000_000)
    command = ["prlimit", "--fsize=1000000", Path(sys.executable).with_name("ranklane"), "analyze", tmp_path / "a.zip"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n"), "too large" in result.stderr) == (2, 1, True)
