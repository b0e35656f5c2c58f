"""`ranklane analyze`, through its command line."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.resources import SAMPLES
from tests.support.jobs import OOM as OOM_ERROR
from tests.support.jobs import START, all_but, lines, timeouts, traceback

OOM = SAMPLES / "cuda-oom" / "logs"


def analyze(*arguments, **options):
    return CliRunner().invoke(cli, ["analyze", *map(str, arguments)], **options)


def test_the_json_has_the_fields_that_programs_rely_on():
    report = json.loads(analyze(OOM, "--format", "json").stdout)
    assert (report["schema_version"], report["verdict"]["cause"]) == (1, "cuda-oom")
    assert {"confidence", "action", "summary", "culprit_ranks", "culprit_hosts", "suspect_ranks"} <= set(
        report["verdict"]
    )
    assert {"id", "role", "ranks", "summary", "remedies", "evidence"} <= set(report["findings"][0])
    assert {"file", "line", "text"} <= set(report["findings"][0]["evidence"][0])


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_every_format_gives_the_verdict(format):
    result = analyze(OOM, "--format", format)
    assert (result.exit_code, "ran out of GPU memory" in result.stdout) == (0, True)


def test_explain_shows_the_halt_the_states_and_the_edges_with_their_lines():
    log = lines(START, traceback(OOM_ERROR, rank=3), timeouts(all_but(3)))
    said = analyze("-", "--explain", input=log).stdout.splitlines()
    assert said[1].endswith(":6, step 5, a round every 60 seconds")
    assert any(line.startswith("  rank 3: failed at ") and line.endswith(":12") for line in said)
    assert any(line.startswith("  ranks 0–2, 4–7: waiting at ") for line in said)
    assert any("cuda-oom, rank 3" in line and "] holds up [operation" in line for line in said)


def test_standard_input():
    assert "Rank 3 raised" in analyze("-", input="[rank3]: KeyError: 'label'\n").stdout


@pytest.mark.parametrize(("sample", "status"), [("healthy", 0), ("cuda-oom", 1), ("inconclusive", 3)])
def test_exit_code_follows_the_verdict(sample, status):
    assert analyze(SAMPLES / sample / "logs", "--exit-code").exit_code == status


@pytest.mark.parametrize(
    ("content", "environment", "reason"),
    [
        (None, {}, "No such file"),
        (b"", {}, "it is empty"),
        (bytes(range(256)) * 9, {}, "binary data"),
        (b"some text\n", {"RANKLANE_MAX_BYTES": "5"}, "RANKLANE_MAX_BYTES"),
        (b"some text\n", {"RANKLANE_MAX_FILES": "many"}, "RANKLANE_MAX_FILES"),
        (b"some text\n", {"RANKLANE_SIGNATURES": "none.toml"}, "none.toml"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(tmp_path, content, environment, reason):
    if content is not None:
        (tmp_path / "log").write_bytes(content)
    result = analyze(tmp_path / "log", env=environment)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert reason in result.stderr


def test_no_path_and_an_empty_folder_are_refused(tmp_path):
    assert [analyze(*paths).exit_code for paths in ([], [tmp_path])] == [2, 2]


def test_it_loads_neither_the_web_stack_nor_plotly():
    program = f"import sys; from app.cli.main import cli; cli(['analyze', {str(OOM)!r}], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"fastapi", "plotly", "sqlalchemy", "jinja2"}.isdisjoint(loaded)
