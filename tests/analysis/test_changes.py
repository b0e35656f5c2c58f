"""`analyze --baseline`: what changed since a good run, and nothing that always does."""

import json

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.jobs import lines, sample_files
from tests.support.runs import nightly


@pytest.fixture
def analyze(tmp_path):
    def run(bad, good=None, format="json"):
        for name, log in {"bad.log": bad, "good.log": good or nightly(1)}.items():
            (tmp_path / name).write_bytes(log)
        paths = [str(tmp_path / "bad.log"), "--baseline", str(tmp_path / "good.log")]
        result = CliRunner().invoke(cli, ["analyze", *paths, "--format", format], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if format == "json" else result.stdout

    return run


def changes(report):
    return [(change["what"], change["before"], change["after"]) for change in report["changes"]]


def test_what_always_differs_is_no_change(analyze):
    report = analyze(nightly(2, fails=True))
    assert (report["verdict"]["cause"], report["changes"]) == ("cuda-oom", [])


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"network": "Socket"}, ("NCCL network", "IB", "Socket")),
        ({"nccl": "2.23.4"}, ("NCCL version", "2.21.5", "2.23.4")),
        ({"batch_size": 64}, ("batch_size", "32", "64")),
        ({"compile": True}, ("compile", None, "True")),
        ({"hosts": ("gpu-1", "gpu-7")}, ("hosts", "gpu-2", "gpu-7")),
        ({"pace": 5}, ("pace", "2 s a step", "5 s a step")),
        ({"says": ["Falling back to eager attention"]}, ("new warning", None, "Falling back to eager attention")),
    ],
)
def test_one_change_is_the_only_one_listed(analyze, changed, expected):
    assert changes(analyze(nightly(2, fails=True, **changed))) == [expected]


@pytest.mark.parametrize(
    "form",
    [
        "seq_length ........................ {}",
        "  seq_length: {}",
        "{{'model': 'llama', 'seq_length': {}}}",
        "python train.py --model llama --seq_length {}",
        "│ seq_length │ {} │",
        "Using seq_length {}",
    ],
)
def test_a_setting_is_learnt_in_any_form(analyze, form):
    report = analyze(nightly(2, fails=True, says=[form.format(8192)]), nightly(1, says=[form.format(4096)]))
    ((what, before, after),) = changes(report)
    assert ("seq_length" in what, before, after) == (True, "4096", "8192")


def test_equal_lines_of_a_dump_belong_to_their_own_sections(analyze):
    def with_dump(day, device):
        dump = ["offload_optimizer:", f"  device: {device}", "offload_param:", "  device: none"]
        return nightly(day, fails=day > 1).replace(b"[rank0]: /venv", lines(dump).encode() + b"[rank0]: /venv")

    assert changes(analyze(with_dump(2, "none"), with_dump(1, "cpu"))) == [("offload_optimizer.device", "cpu", "none")]


def test_names_that_are_drawn_anew_for_each_run_are_no_change(analyze):
    good = nightly(1, out="/x/runs/2026-03-01/11-47-25", wandb_exp_name="amber-sweep-2", job=411, device="cuda:0")
    bad = nightly(2, out="/x/runs/2026-03-02/01-32-59", wandb_exp_name="dark-haze-52", job=418, device="cuda:1")
    assert analyze(bad, good)["changes"] == []


def test_the_most_suspicious_comes_first_with_its_lines(analyze):
    bad = nightly(2, fails=True, hosts=("gpu-2", "gpu-1"), pace=5, lr=0.001, network="Socket", nccl="2.23.4")
    report = analyze(bad, nightly(1, says=["Activation checkpointing is on"]))
    assert [what for what, *_ in changes(report)] == ["NCCL network", "NCCL version", "lr", "pace", "line gone"]
    first = report["changes"][0]
    assert bad.decode().splitlines()[first["after_line"]["line"] - 1].endswith("Using network Socket")
    assert first["before_line"]["text"].endswith("Using network IB")


def test_a_larger_job_has_its_size_and_its_new_hosts(analyze):
    report = analyze(nightly(2, fails=True, hosts=("gpu-1", "gpu-2", "gpu-3")))
    assert changes(report) == [("world size", "4", "6"), ("hosts added", None, "gpu-3")]


def test_a_warning_is_harmless_only_if_the_baseline_went_well(analyze):
    bad = nightly(2, fails=True)
    (line,) = analyze(bad)["baseline"]["harmless"]
    assert "requires_grad" in line["text"]
    assert analyze(bad, nightly(1, fails=True))["baseline"]["harmless"] == []


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_every_format_shows_the_changes_as_text(analyze, format):
    shown = analyze(nightly(2, fails=True, batch_size=64, tag="'<img src=x>'"), nightly(1, tag="a"), format)
    assert "what changed since the good run" in shown.lower() and "batch_size" in shown
    assert format != "html" or "<img src=x>" not in shown


def test_a_run_differs_in_nothing_from_itself(analyze):
    (log,) = sample_files("cuda-oom").values()
    assert analyze(log, log)["changes"] == []
