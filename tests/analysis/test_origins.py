"""Only what the job printed is evidence, wherever it was kept."""

import json
import subprocess
import sys

import pytest

from app.render.markdown import as_markdown
from parsers.sources import InputError
from tests.support.archives import zip_of
from tests.support.disguises import EXPORTS, PROJECT, QUESTION, iso, json_lines, table, timed, wrapped
from tests.support.hangs import BARRIER, raised, start
from tests.support.jobs import GLOO_CLOSED, OOM, lines, report_of, sample_files, steps, timeouts, traceback, verdict_of

FAILED = lines(steps(), traceback("KeyError: 'label'", rank=2))
SOURCE = "\n" * 38 + "def train_step():\n    token = 'hf_" + "a1B2c3" * 6 + "'\n    work()\n    done()\n"
GUESS = "[rank1]:[W314 08:51:00.1 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0 Rank 1]  using GPU 1 to perform barrier as devices used by this process are currently unknown. This can potentially cause a hang if this rank to GPU mapping is incorrect.\n"
MEMBERS = lines(
    (f"Initializing distributed: GLOBAL_RANK: {rank}, MEMBER: {rank + 1}/2" for rank in (0, 1)),
    "All distributed processes registered. Starting with 2 processes",
)
GOOD = MEMBERS + lines(steps(), "`Trainer.fit` stopped: `max_steps=5` reached.")
BAD = "Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/2\n"


def post(*parts):
    return "\n".join(f"```\n{part}```\n" if part.endswith("\n") else f"{part}\n" for part in parts)


def cited(report):
    return [evidence.text for finding in report.findings for evidence in finding.evidence]


def test_a_projects_files_are_listed_as_not_logs():
    report = report_of({"job.log": lines(steps())} | PROJECT)
    assert (report.verdict.cause, report.world_size) == ("inconclusive", None)
    assert {problem.name for problem in report.file_problems if problem.reason.endswith("not a log")} == set(PROJECT)


@pytest.mark.parametrize(
    "files",
    [{"train.py": FAILED}, {"slurm-7.out": PROJECT["code/run"] + FAILED}, {"out": json.dumps({"lr": 1}, indent=1) + "\n" + FAILED}],
    ids=["a log under a script's name", "a job that prints its script", "a job that prints its settings"],
)  # fmt: skip
def test_a_log_that_resembles_them_is_read(files):
    assert verdict_of(files) == ("rank-exception", [2])


def test_source_alone_is_refused():
    with pytest.raises(InputError, match=r"train\.py: it is source code"):
        report_of({"train.py": PROJECT["train.py"]})


def test_the_culprits_lines_of_code_are_shown_and_masked():
    report = report_of({"job.log": FAILED, "code/w/train.py": SOURCE, "old/train.py": SOURCE + "pass\n"})
    source = report.findings[0].source
    assert (source.file, source.line, source.lines[source.line - source.first_line]) == ("code/w/train.py", 41, "    work()")  # fmt: skip
    assert "a1B2c3" not in report.model_dump_json()
    assert "> 41      work()" in as_markdown(report)


def test_a_source_that_was_edited_since_is_not_shown():
    assert report_of({"job.log": FAILED, "train.py": "\n" + SOURCE}).findings[0].source is None


def notebook(*outputs):
    cell = {"cell_type": "code", "outputs": outputs, "source": ['world_size = 8\nprint("Training complete")']}
    return json.dumps({"cells": [{"cell_type": "markdown", "source": [OOM]}, cell], "nbformat": 4})


def test_a_notebook_is_read_from_its_outputs_alone():
    printed = {"output_type": "stream", "text": lines(steps()).splitlines(keepends=True)}
    assert verdict_of({"a.ipynb": notebook(printed)}) == ("inconclusive", [])
    frames = ["\x1b[0;31mCell In[3], line 2\x1b[0m\n----> 2 main()\n      3 print('Training complete')"]
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'label'", "traceback": frames}
    report = report_of({"a.ipynb": notebook(printed, error)})
    evidence = report.findings[0].evidence[0]
    assert (report.verdict.cause, evidence.record, evidence.text) == ("rank-exception", "cell 2", "KeyError: 'label'")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("bad", [BAD, BAD + FAILED], ids=["a hang", "an error"])
def test_a_post_is_judged_by_the_run_that_failed(bad, order):
    first, second = [("With my old driver it works:", GOOD), ("Now I get:", bad)][::order]
    report = report_of(post(*first, *second, QUESTION))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == verdict_of(bad)
    assert report.verdict.cause not in ("healthy", "inconclusive")
    assert "The post shows 2 runs" in report.verdict.caveats[0]


@pytest.mark.parametrize("form", ["{}\n{}\n", "Hi!\n\n{}\n{}\n", "```\n{}```\n{}\n"])
def test_a_question_is_not_the_jobs_last_sign_of_work(form):
    report = report_of(form.format(GUESS, QUESTION))
    assert report.verdict.cause == verdict_of(GUESS)[0] == "barrier-device-unknown"
    assert QUESTION not in cited(report)


@pytest.mark.parametrize(
    "words",
    ['I start it with\n\ntorchrun train.py && echo "training finished"', f"If it were memory you would see\n\n    {OOM}"],
    ids=["a command", "a supposed error"],
)  # fmt: skip
def test_what_a_post_only_quotes_did_not_happen(words):
    assert verdict_of(f"Hi, my job hangs.\n\n{GUESS}\n{words}\n")[0] == "barrier-device-unknown"


def test_a_data_set_is_no_log():
    data = json_lines({"id": number, "text": OOM} for number in range(3))
    assert verdict_of({"job.log": lines(steps()), "data/train.jsonl": data}) == ("inconclusive", [])


def test_a_heading_gives_an_excerpt_its_rank():
    parts = ((f"Rank {rank}:", lines(raised(None, [] if rank else BARRIER, OOM if rank else GLOO_CLOSED))) for rank in (0, 1))  # fmt: skip
    assert verdict_of(post("Can anyone help?", *(part for both in parts for part in both))) == ("cuda-oom", [1])


def test_a_models_prose_in_a_log_hides_nothing():
    log = lines(steps(), "Sample:", "", "I think that my answer is 4. Is it?", "", "Training complete.")
    assert verdict_of(log)[0] == "healthy"


@pytest.mark.parametrize("store", EXPORTS)
def test_an_export_is_sorted_by_source_and_time_and_its_evidence_leads_to_the_record(store):
    records = sorted([*timed(FAILED, "pod-b"), *timed(lines(steps(), traceback(GLOO_CLOSED, 0)), "pod-a")], key=lambda r: r[0])  # fmt: skip
    report = report_of({"export": EXPORTS[store](records)})
    evidence = report.findings[0].evidence[0]
    assert (report.verdict.cause, report.verdict.culprit_ranks, report.verdict.step) == ("rank-exception", [2], 5)
    assert (evidence.file, evidence.line, evidence.text) == ("export/pod-b", 11, "[rank2]: KeyError: 'label'")
    assert evidence.record.startswith("record ")


def test_a_record_is_counted_from_the_top_of_the_file():
    rows = [["2026-03-14T09:00:01Z", OOM], ["2026-03-14T09:00:00Z", "starting"]]
    assert report_of({"a.csv": table(["Date", "Message"], rows)}).findings[0].evidence[0].record == "record 1"


def test_grafanas_text_is_read_oldest_first():
    rows = (f"{time // 10**6}\t{iso(time)}\t{text}" for time, _, text in list(timed(FAILED))[::-1])
    report = report_of(lines('Common labels: {"app":"train"}', "Line limit: 1000", "", rows))
    assert (report.verdict.cause, report.verdict.culprit_ranks, report.verdict.step) == ("rank-exception", [2], 5)


def test_an_unclear_message_field_is_refused_with_the_candidates():
    records = ({"ts": 1773478200 + n, "zeile": f"step {n} done", "notiz": f"on node {n}"} for n in range(5))
    with pytest.raises(InputError, match="`zeile`, `notiz`"):
        report_of(json_lines(records))


def test_a_truncated_export_is_read_as_far_as_it_goes():
    report = report_of(EXPORTS["Elasticsearch"](list(timed(FAILED + "and more\n")))[:-60])
    assert (report.verdict.cause, report.file_problems[0].kind) == ("rank-exception", "truncated")


def test_a_scripts_own_json_lines_keep_their_figures_ranks_and_plain_lines():
    records = ({"time": 1773478200.5 + n, "level": "info", "rank": r, "event": "step", "step": n, "loss": 2 - n / 9} for n in range(1, 6) for r in range(3))  # fmt: skip
    report = report_of(json_lines(records) + lines(traceback("KeyError: 'label'", rank=2)))
    assert (report.verdict.culprit_ranks, report.verdict.step, report.attempts[0].timed) == ([2], 5, True)
    assert [lane.last_step for lane in report.attempts[0].lanes[:3]] == [5, 5, 5]


DRAWN = f"""
import sys
def step(note="step 7 loss 2.0"):
    # {OOM}
    raise RuntimeError(sys.argv[2])
    print("Training complete")
if sys.argv[1] == "rich":
    from rich.traceback import install
    install(show_locals=True, width=60)
    step()
from loguru import logger
logger.catch(step)()
"""


@pytest.mark.parametrize("library", ["rich", "loguru"])
@pytest.mark.parametrize(("message", "cause"), [("no label", "rank-exception"), (GLOO_CLOSED[14:], "peer-lost")])
def test_a_drawn_traceback_is_read_as_pythons_own(tmp_path, library, message, cause):
    (script := tmp_path / "train.py").write_text(DRAWN)
    environment = {"COLUMNS": "60", "PYTHONUTF8": "1"}
    drawn = subprocess.run(
        [sys.executable, script, library, message], capture_output=True, env=environment, check=False
    )
    verdict = report_of(drawn.stderr).verdict
    assert (verdict.cause, verdict.step) == (cause, None)


def test_a_traceback_below_its_own_ranks_last_round_ended_that_rank():
    files = {f"rank_{rank}.log": lines(steps(), traceback(OOM if rank == 1 else GLOO_CLOSED)) for rank in range(3)}
    assert verdict_of(files) == ("cuda-oom", [1])


def test_a_wrapped_log_is_mended_after_any_number_of_short_lines():
    log = lines(f"Loading shard {n} of the data set" for n in range(1500)) + sample_files("rank-killed")["console.log"].decode()  # fmt: skip
    assert verdict_of(wrapped(log, 100)) == ("rank-killed", [3])


def test_half_of_a_victims_message_is_not_its_own_error():
    half = "RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pa"
    assert verdict_of(lines(start(), traceback(half, 0), traceback(OOM, 2))) == ("cuda-oom", [2])
    assert report_of(lines(start(), traceback(half, 0))).verdict.confidence != "high"


def test_a_github_archive_holds_each_line_twice_and_counts_it_once():
    rows = sample_files("rendezvous-incomplete")["node058.log"].decode().splitlines()
    step = lines(f"2026-03-14T09:00:00.{number:07}Z {row}" for number, row in enumerate(rows))
    archive = zip_of({"0_test.txt": f"2026-03-14T08:59:00.0000000Z Set up job\n{step}".encode(), "test/2_Train.txt": step.encode()})  # fmt: skip
    report = report_of({"logs.zip": archive})
    assert report.verdict.cause == "rendezvous-incomplete"
    assert report.file_problems[0].reason == "all of it is in logs.zip/0_test.txt too"


def test_ranks_that_print_the_same_are_no_copies():
    report = report_of({f"worker{number}.log": lines(traceback(OOM)) for number in range(2)})
    assert (len(report.files), report.file_problems) == (2, [])


@pytest.mark.parametrize(
    "other",
    [lines(start(), timeouts([0, 1, 3])).replace("03-14", "01-02").replace("E314", "E102"), lines(steps(), traceback(OOM, 2))],
    ids=["weeks earlier", "the same rank ends otherwise"],
)  # fmt: skip
def test_a_log_of_another_job_is_named_and_left_out(other):
    verdict = report_of({"a.log": other, "b.log": lines(start()) + FAILED}).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("rank-exception", [2])
    assert "in b.log, and not on a.log" in verdict.caveats[0]
