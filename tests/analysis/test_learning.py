"""A script's loop and its ranks are learnt from the shape of its lines, in any wording."""

from random import Random

import pytest

from tests.support.jobs import GLOO_CLOSED, GLOO_TIMEOUT, lines, report_of, timeouts, traceback


def at(seconds):
    return f"2026-03-14 08:{seconds // 60:02}:{seconds % 60:02},000"


def noisy(count):
    return f"{2 + Random(count).random():.4f}"


def rounds(form, counts=range(10, 130, 10)):
    return [form.format(n=n, x=noisy(n), at=at(n), fill="=" * (n // 10) + ">" + "." * (20 - n // 10)) for n in counts]


def step_of(*log):
    return report_of(lines(*log)).verdict.step


@pytest.mark.parametrize(
    "form",
    [
        "{at} INFO Durchlauf {n} von 500: Fehler {x}",
        "第 {n} 步 损失 {x}",
        '{{"n": {n}, "ce": {x}}}',
        "{n:6d} {x}",
        "tick={n} obj={x}",
        "{n}/200 [{fill}] - ETA: 3s - cost: {x}",
        " 12%|█▏        | {n}/500 [00:10<01:20,  2.50it/s, wer={x}]",
    ],
)
def test_the_step_is_found_in_any_wording(form):
    assert step_of(rounds(form)) == 120


def test_a_bar_stays_one_speakers_when_its_padding_changes():
    bars = [f"[1,0]<stdout>:{n:3}%|█| {n}/100 [00:10<01:20,  2.50it/s, loss={noisy(n)}]" for n in (70, 80, 90, 100)]
    error = [f"[1,1]<stderr>:{line}" for line in traceback("OSError: [Errno 5] Input/output error")]
    assert report_of(lines(error, bars, "Training complete")).verdict.cause == "healthy"


def test_the_step_is_not_the_count_of_samples_or_epochs():
    log = [f"ronde {n // 50} lot {n} exemples {n * 64} perte {noisy(n)}" for n in range(10, 200, 10)]
    assert step_of(log) == 190


NOT_TRAINING = {
    "download": [f"model.safetensors: {n}%|██| {n}/100 [00:10<01:20, 25.0MB/s]" for n in range(10, 101, 10)],
    "map": [f"Map: {n}%|██| {n}00/10000 [00:10<01:20, 900.10 examples/s]" for n in range(10, 101, 10)],
    "layers": [f"  ({n}): Block(dim=512, dropout=0.1)" for n in range(12)],
    "schedule": [f"{at(5)} INFO paso {n}: tasa {1 / n:.5f}" for n in range(100, 1300, 100)],
    "heartbeat": [f"{at(n)} INFO heartbeat {n} gpu util {noisy(n)}" for n in range(30, 600, 30)],
}


@pytest.mark.parametrize("other", NOT_TRAINING.values(), ids=NOT_TRAINING)
def test_what_only_counts_is_not_training(other):
    assert step_of(other, timeouts([0, 1])) is None
    assert step_of(other, rounds("{at} INFO vuelta {n} coste {x}", range(700, 790, 10))) == 780


def test_a_monitor_in_unknown_words_does_not_hide_a_stall():
    work = rounds("{at} INFO vuelta {n}/900 coste {x}")
    ticks = rounds("{at} INFO muestra {n} carga {x}", range(5, 3000, 30))
    limit = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-14T08:50:00 DUE TO TIME LIMIT ***"
    verdict = report_of(lines(sorted(work + ticks), limit)).verdict
    assert (verdict.cause, verdict.step) == ("inconclusive", 120)


def test_a_job_whose_counter_reaches_its_total_has_finished_and_one_short_of_it_has_not():
    causes = [report_of(lines(rounds(f"{{at}} INFO vuelta {{n}}/{total} coste {{x}}"))).verdict for total in (120, 130)]
    assert [(verdict.cause, verdict.confidence) for verdict in causes] == [
        ("healthy", "medium"),
        ("inconclusive", "low"),
    ]


@pytest.mark.parametrize(
    ("form", "first"),
    [("Arbeiter {r} von 4 bereit", 0), ("プロセス {r}/4 起動", 1), ("hello from {r}, we are 4", 0)],
)
def test_a_roll_call_in_any_wording_gives_the_size(form, first):
    assert report_of(lines(form.format(r=rank + first) for rank in (2, 0, 3, 1))).world_size == 4


def test_a_roll_calls_local_rank_is_not_taken_for_a_prefix():
    log = [f"{rank}: [zub {rank}] fen: mol={rank % 2} tra=6" for rank in (3, 2, 1, 0, 5, 4)]
    assert report_of(lines(log)).world_size == 6


def test_a_roll_call_ties_each_file_to_its_rank():
    files = {
        f"{name}.log": lines(f"partie {rank} sur 3", rounds("tour {n} perte {x}", range(1, 9 - rank)))
        for rank, name in enumerate(["ash", "birch", "cedar"])
    }
    assert [(lane.rank, lane.last_step) for lane in report_of(files).attempts[0].lanes] == [(0, 8), (1, 7), (2, 6)]


def test_a_prefix_of_the_scripts_own_tells_the_ranks_apart():
    work = [f"<w{rank}> tour {n} perte {noisy(n + rank)}" for n in range(1, 9) for rank in (1, 0, 3, 2)]
    waits = [traceback(GLOO_TIMEOUT, rank) for rank in (0, 1, 3)]
    report = report_of(lines(work, "<w2> je recharge les données", *waits))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("rank-absent", [2])
    assert any(line.text == "<w2> je recharge les données" for line in report.findings[0].evidence)


def test_the_rank_that_a_roll_call_lacks_is_the_one_that_never_joined():
    log = lines(
        [f"processo {rank} de 4 aguardando" for rank in (3, 0, 1)],
        traceback("torch.distributed.DistStoreError: wait timeout after 10000ms, keys: /default_pg/0//cpu//0/0"),
        traceback(
            "torch.distributed.DistStoreError: Timed out after 11 seconds waiting for clients. 3/4 clients joined."
        ),
    ).replace(
        '"/w/train.py", line 41, in train_step',
        '"/v/torch/distributed/distributed_c10d.py", line 9, in init_process_group',
    )
    verdict = report_of(log).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("rendezvous-incomplete", [2])


@pytest.mark.parametrize(
    "text",
    [
        [f"  layer {n}/12: Linear(512, 512)" for n in range(12)],
        [f"Loading shard {n} of 12" for n in range(1, 13)],
        ['sample: "the log said [rank77]: all is well"'],
    ],
)
def test_no_rank_is_invented_from_a_listing_or_a_quotation(text):
    report = report_of(lines("world_size=4", text, timeouts([0, 1, 3])))
    assert (report.world_size, report.verdict.culprit_ranks) == (4, [2])
    assert {lane.rank for lane in report.attempts[0].lanes} <= {0, 1, 2, 3, None}


def test_a_librarys_message_under_the_scripts_prefix_is_that_ranks():
    work = [f"{at(n)} [n0:{rank}] tour {n} perte {noisy(n + rank)}" for n in range(1, 9) for rank in (1, 0, 2)]
    losses = [f"{at(9)} [n0:{rank}] ERROR {GLOO_CLOSED}" for rank in (0, 1)]
    assert report_of(lines(work, losses)).verdict.culprit_ranks == [2]


def test_a_roll_call_is_found_among_lines_that_begin_like_it():
    starts = [f'{{"worker": {rank}, "event": "start", "crew": 3, "limit": 500}}' for rank in (2, 0, 1)]
    work = [f'{{"worker": {r}, "event": "go", "n": {n}, "ce": {noisy(n + r)}}}' for n in range(20) for r in (1, 0, 2)]
    assert report_of(lines(starts, work)).world_size == 3


def test_one_numbered_file_for_each_rank_is_that_ranks():
    files = {f"process_{rank}.log": lines(rounds("{at} tour {n} perte {x}")) for rank in range(4)}
    report = report_of(files | {"console.txt": lines(*(traceback(GLOO_TIMEOUT, rank) for rank in (0, 1, 3)))})
    assert (report.verdict.culprit_ranks, report.missing_ranks) == ([2], [])


def test_a_rank_that_reached_a_lower_total_than_its_peers_finished_early():
    def log(rank, total):
        return lines(f"Rang {rank}/3 bereit", rounds(f"Schritt {{n}}/{total} Verlust {{x}}", range(1, 19)))

    files = {f"lauf_{rank}.log": log(rank, 20) + lines(traceback(GLOO_CLOSED, rank)) for rank in (0, 1)}
    verdict = report_of(files | {"lauf_2.log": log(2, 18)}).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.confidence) == ("rank-finished-early", [2], "medium")


@pytest.mark.parametrize("day", ["14.03.2026", "2026年03月14日", "2026.03.14"])
def test_dates_in_other_countries_forms_are_times(day):
    log = [f"{day} 08:5{n}:00 tour {n} perte {noisy(n)}" for n in range(6)]
    assert report_of(lines(log, timeouts([0, 1]))).attempts[0].timed
