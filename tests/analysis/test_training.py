"""Where to resume, what that loses, and who was slow. All jobs are simulated."""

import random
import time

import pytest

from app.render.html import as_offline_html
from app.render.markdown import as_markdown
from app.render.text import as_text
from tests.support.hangs import LIB, absent, limit, raised, said
from tests.support.jobs import lines, report_of, roll_call, traceback

EIGHT = 1_773_475_200
AT_THE_LIMIT = limit("08:25:30")


def at(seconds):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(EIGHT + seconds))


def job(events, last=25, end=AT_THE_LIMIT, nan_from=99):
    """A step a minute, with the script's other lines after the steps that they are listed under."""
    log = roll_call(range(4), size=4, at="08:00:00")
    for step in range(1, last + 1):
        log.append(f"{at(60 * step)} step {step} loss {'nan' if step >= nan_from else 2 + 1 / step}")
        log += (f"{at(60 * step)} {text}" for text in events.get(step, ()))
    return lines(log, end)


def saved(*wordings, steps=(10, 20)):
    return {step: [wording.format(n=step) for wording in wordings] for step in steps}


@pytest.mark.parametrize(
    ("wordings", "name"),
    [
        (["Saved checkpoint to /c/step_{n}.pt"], "/c/step_20.pt"),
        (["Saving checkpoint to /c/a{n}.pt", "Checkpoint saved in 3 s"], "/c/a20.pt"),
        (["Saving the model to /c/latest"], "/c/latest"),
        (['{{"event": "checkpoint_saved", "path": "m-{n}.pt"}}'], "m-20.pt"),
        (["neue Gewichte in beste.pth"], "beste.pth"),
        (["saving checkpoint at iteration {n} to /c/gpt3b", "successfully saved checkpoint from iteration {n} to /c/gpt3b"], "/c/gpt3b (step 20)"),
        (["Saving model checkpoint to o/checkpoint-{n}", "Model weights saved in o/checkpoint-{n}/model.safetensors"], "o/checkpoint-20"),
        (["[Torch] Saving /c/global_step{n}/a.pt...", "[Torch] Saved /c/global_step{n}/a.pt.", "[Torch] Saving /c/global_step{n}/b.pt...", "[Torch] Saved /c/global_step{n}/b.pt."], "/c/global_step20"),
        (["Saving the checkpoint (or staging if async is enabled).", "Finished saving the checkpoint (or staging if async is enabled)in 3.60 seconds."], "step 20"),
    ],
)  # fmt: skip
def test_the_last_whole_checkpoint_is_found_in_any_wording(wordings, name):
    training = report_of(job(saved(*wordings))).training
    assert (training.checkpoint, training.checkpoint_step, training.unsafe_checkpoint) == (name, 20, None)
    assert (training.lost_seconds, training.lost_gpu_hours) == (330, 0.37)


@pytest.mark.parametrize(
    "text",
    [
        "Loading checkpoint /c/step_5.pt",
        "Checkpoints will be saved to /c/run1",
        "Failed to save checkpoint /c/step_5.pt",
        "Figure saved at /c/checkpoints/loss.png",
        "save_checkpoint_dir: /c/run1",
        "gradient_checkpointing=True,",
        "cached features written to cache/train.pt",
        "skipping the checkpoint at /c/step_5.pt",
        "background save of the checkpoint started: /c/step_5",
    ],
)
def test_other_talk_of_checkpoints_gives_none(text):
    training = report_of(job({5: [text]})).training
    assert (training.checkpoint, training.checkpoint_step, training.lost_seconds) == (None, None, None)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (saved("Saving checkpoint /c/{n}.pt", "Checkpoint saved", steps=[10]) | saved("Saving checkpoint /c/{n}.pt", steps=[20]), ("/c/10.pt", "/c/20.pt")),
        (saved("Saving checkpoint /c/{n}.pt", steps=[10, 25]), ("/c/10.pt", "/c/25.pt")),
        (saved("Saving checkpoint /c/last.pt", steps=[10, 25]), (None, "/c/last.pt")),
        (saved("Saving model to /c/s{n}", "Model weights saved in /c/s{n}/model.safetensors", steps=[10, 25]), ("/c/s10", "/c/s25")),
    ],
    ids=["never confirmed", "no step after it", "written over", "only a part"],
)  # fmt: skip
def test_a_save_that_did_not_end_is_named_as_unsafe(events, expected):
    training = report_of(job(events)).training
    assert (training.checkpoint, training.unsafe_checkpoint, training.unsafe_reason) == (*expected, "unfinished")


def test_a_checkpoint_from_after_the_nan_is_unsafe():
    report = report_of(job(saved("Saved checkpoint /c/{n}.pt"), nan_from=14))
    training = report.training
    assert (training.checkpoint, training.unsafe_reason, training.nan_since_step) == ("/c/10.pt", "after-nan", 14)


@pytest.mark.parametrize("end", [[], ["Training finished"]])
def test_no_loss_is_given_for_a_job_that_finished_or_whose_end_is_unknown(end):
    training = report_of(job(saved("Saved checkpoint /c/{n}.pt"), end=end)).training
    assert (training.checkpoint, training.lost_seconds, training.lost_gpu_hours) == ("/c/20.pt", None, None)


@pytest.mark.parametrize(("first", "checkpoint"), [(21, "/c/20.pt"), (1, None)])
def test_an_earlier_runs_checkpoint_counts_only_if_this_one_went_on_from_it(first, checkpoint):
    died = [*traceback("KeyError: 1", 1), "srun: error: a: task 1: Exited with exit code 1"]
    again = [f"{at(3600 + 60 * n)} step {first + n} loss {2 + 1 / (n + 1)}" for n in range(4)]
    report = report_of(
        job(saved("Saved checkpoint /c/{n}.pt"), end=[*died, *roll_call(range(4), 4, "08:59:00"), *again])
    )
    assert (len(report.attempts), report.training.checkpoint) == (2, checkpoint)


def rounds(line, pace=lambda step: 10, hosts="aaaa", last=40):
    """`line` gives a rank's offset in seconds, and its text."""
    log, now = [f"{at(0)} rank={rank} world_size=4 host={host}" for rank, host in enumerate(hosts)], 0
    for step in range(1, last + 1):
        now += pace(step)
        for rank in range(4):
            offset, text = line(rank, step)
            log.append(f"[rank{rank}]:{at(now + offset)} step {step} loss {2 + 1 / step:.3f} {text}")
    return lines(log, "Training finished")


def slow(log):
    return [(each.rank, each.since_step, each.part) for each in report_of(log).training.slow_rank_details]


@pytest.mark.parametrize(
    ("own", "others", "part"),
    [
        ("data 6.0s compute 4.0s", "data 0.1s compute 4.0s", "data"),
        ("fwd_ms=9000 step_time=10.0", "fwd_ms=3000 step_time=10.0", "fwd_ms"),
        ("barrier wait 0.1s", "barrier wait 6.0s", ""),
    ],
)
def test_a_slow_rank_shows_in_the_scripts_own_timings(own, others, part):
    fine = own if "wait" in own else others
    log = rounds(lambda rank, step: (0, fine if step < 12 else own if rank == 2 else others))
    assert slow(log) == [(2, 12, part)]


def test_of_two_ranks_the_one_that_waits_is_not_slow():
    parts = ["data 0.1s allreduce 6.0s", "data 6.0s allreduce 0.1s"]
    log = rounds(lambda rank, _: (0, parts[rank % 2]))
    assert slow(lines(line for line in log.splitlines() if not line.startswith(("[rank2", "[rank3")))) == [
        (1, 1, "data")
    ]


def test_late_stamps_show_a_slow_rank_only_where_no_clock_explains_them():
    def late(since):
        return lambda rank, step: (6 if rank == 3 and step >= since else 0, "")

    assert slow(rounds(late(1))) == [(3, 1, "")]
    assert slow(rounds(late(1), hosts="aaab")) == []
    assert slow(rounds(late(20), hosts="aaab")) == []
    assert slow(rounds(late(20), lambda step: 10 if step < 20 else 16, hosts="aaab")) == [(3, 20, "")]


@pytest.mark.parametrize("seed", range(8))
def test_jitter_and_pauses_are_neither_a_slow_rank_nor_a_slowdown(seed):
    chance = random.Random(seed)
    log = rounds(
        lambda rank, step: (chance.choice([0, 0, 1]), f"data {chance.choice([0.1, 0.2, 0.3, 5.0])}s step_time 10.0"),
        lambda step: chance.randint(9, 11) + (300 if step % 10 == 0 else 0),
    )
    training = report_of(log).training
    assert (training.slow_ranks, training.slowdown) == ([], None)


def test_a_job_that_slowed_down_is_said_to_have():
    report = report_of(rounds(lambda *_: (0, ""), lambda step: 10 if step < 25 else 30))
    assert report.training.slowdown.model_dump() == {"since_step": 25, "before": 10, "after": 30}
    assert "slowed down from step 25" in as_text(report)


@pytest.mark.parametrize("render", [as_text, as_markdown, as_offline_html])
def test_every_form_leads_with_what_why_the_fix_and_where_to_resume(render):
    logs = absent(said(2, "running validation"), earlier=said(0, "Saved checkpoint /c/step_5.pt", at="08:55:00"))
    text = render(report_of(logs))
    text = text[text.find('id="verdict"') + 1 :]
    parts = ["never reached", "still evaluating", "Evaluate on every rank", "/c/step_5.pt", "Watchdog"]
    assert sorted(parts, key=text.index) == parts


def test_a_nan_that_one_rank_skipped_spoils_no_later_checkpoint():
    skipped = f"{at(899)} rank 3: step 14: loss is nan, skipping this batch\n"
    training = report_of({"0.log": job(saved("Saved checkpoint /c/{n}.pt")), "3.log": skipped}).training
    assert (training.checkpoint, training.nan_since_step) == ("/c/20.pt", None)


SHARDS = [f"[Torch] {verb} /c/global_step{{n}}/rank_{rank}.pt" for verb in ("Saving", "Saved") for rank in range(3)]
PARTS = [f"Saved {part} to /c/step_{{n}}/actor/{part}.pt" for part in ("model", "optim", "extra")]
TRAINER = ["Saving model checkpoint to /c/checkpoint-{n}", "Model weights saved in /c/checkpoint-{n}/model.safetensors"]


@pytest.mark.parametrize(
    ("events", "checkpoint", "unsafe"),
    [
        (saved("Saved checkpoint /c/{n}.pt") | {21: ["no better, removing /c/20.pt"]}, "/c/10.pt", None),
        (saved(*TRAINER, steps=[10]) | saved(*TRAINER, "Deleting older checkpoint [/c/checkpoint-10]", steps=[25]), "/c/checkpoint-25", None),
        (saved(*SHARDS, steps=[10]) | saved(*SHARDS[:3], *SHARDS[4:], steps=[25]), "/c/global_step10", "/c/global_step25"),
        (saved(*PARTS, steps=[10]) | saved(*PARTS[:2], steps=[25]), "/c/step_10", "/c/step_25"),
        (saved("saving checkpoint to out", steps=[10, 25]), None, "out"),
        (saved("Saved state to /c/checkpoint-{n}", steps=[10]) | saved("Saved EMA weights to /e/{n}.safetensors", steps=[20]), "/c/checkpoint-10", None),
        ({10: ["  ('/c/ck-1.pth.tar', 51.0)"], 20: ["  ('/c/ck-1.pth.tar', 51.0)", "  ('/c/ck-2.pth.tar', 50.0)"]}, "/c/ck-2.pth.tar", None),
        ({25: ["Saving checkpoint to /c/25.pt", *(f"val {n}/9" for n in range(1, 5))]}, "/c/25.pt", None),
    ],
    ids=["deleted", "rotated", "a shard unfinished", "fewer parts", "one folder", "an export", "a ranking", "other work after it"],
)  # fmt: skip
def test_it_names_no_checkpoint_that_is_gone_or_partial(events, checkpoint, unsafe):
    log = job(events).replace(f"{at(1500)} val 4", f"{at(1510)} val 4")
    training = report_of(log).training
    assert (training.checkpoint, training.unsafe_checkpoint) == (checkpoint, unsafe)


def test_a_checkpoint_that_the_requeued_job_could_not_read_is_unsafe():
    requeue = limit("08:25:30").replace("TIME LIMIT", "JOB REQUEUE")
    error = raised(
        1, [f"{LIB}torch/serialization.py:load"], "RuntimeError: PytorchStreamReader failed reading zip archive"
    )
    exit = "E0314 11:35:00.1 9 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 41) of binary: python"
    report = report_of(job(saved("Saved checkpoint /c/{n}.pt"), end=[requeue, *error, exit]))
    assert (report.verdict.cause, report.training.checkpoint) == ("rank-exception", "/c/10.pt")
    assert (report.training.unsafe_reason, report.training.lost_seconds) == ("unreadable", 930)


def test_a_larger_batch_is_no_slowdown_and_a_pipelines_stages_are_not_slow():
    ramp = rounds(lambda _, step: (0, f"batch size: {64 if step < 25 else 256}"), lambda step: 10 if step < 25 else 38)
    assert report_of(ramp).training.slowdown is None
    assert slow(rounds(lambda rank, _: (0, f"pp_stage {rank} data_time {0.0 if rank else 5.0} step_time 10.0"))) == []
