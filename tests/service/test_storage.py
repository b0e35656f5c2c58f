"""The same promises on SQLite, on PostgreSQL with a folder, and on PostgreSQL with S3."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from app.report import Report, Verdict
from app.service import task
from app.service.library import Library
from app.service.opening import prepare
from app.service.spool import Spool
from app.storage import diagnoses, history, hosts, jobs, repeats, uploads
from app.storage.blobs import scratch_file
from app.storage.errors import MissingBlob, StorageError
from app.storage.jobs import Job
from app.storage.records import HistoryFilter, HostFilter
from app.storage.tables import Base, now
from parsers.sources import Limits
from tests.service.jobs import out_of_memory
from tests.service.places import blobs_of

HOUR = timedelta(hours=1)


def no_queue(*_):
    pass


def accept(store, log=b"step 1\n", **fields):
    with closing(Spool(store.scratch, Limits())) as spool:
        spool.begin_file("job.log")
        spool.write(log)
        spool.seal()
        with store.put("spool", spool.file) as blob:
            return uploads.accept(store, uploads.NewUpload(blob, spool.size, now() + HOUR, **fields), no_queue)


def job_of(accepted, revision=1):
    return Job(accepted.diagnosis.number, revision)


def current(store, accepted):
    return diagnoses.find(store, accepted.diagnosis.id)


def diagnosed(store, verdict=None, on=(), **fields):
    accepted = accept(store, **fields)
    plain = {"cause": "cuda-oom", "confidence": "high", "action": "fix-config", "summary": "", "fingerprint": "f"}
    plain |= {"culprit_ranks": [], "culprit_hosts": [], "suspect_ranks": []}
    report = Report(world_size=10**30, findings=[], hosts=on, verdict=Verdict(**plain | (verdict or {})))
    jobs.finish(store, job_of(accepted), report, "{}", "{}", accepted.diagnosis.id)
    return accepted.diagnosis


def test_the_migrations_build_the_tables(store):
    with store.database.engine.connect() as connection:
        ours = {"include_name": lambda name, *_: not (name or "").startswith("procrastinate")}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), Base.metadata) == []


def test_a_database_from_a_newer_version_is_left_alone(store, settings):
    with store.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(StorageError, match="newer version"):
        prepare(settings)


@pytest.mark.parametrize("size", [100, 40 * 1024**2])
def test_blobs(store, size):
    content = random.Random(0).randbytes(size)
    with scratch_file(store.scratch) as file:
        file.write(content)
        store.blobs.put("logs/a", file)
    assert store.blobs.read("logs/a", 10, 90) == content[10:90]
    with store.blobs.open("logs/a") as file:
        file.seek(0)
        assert file.read() == content
    for _ in range(2):
        store.blobs.delete("logs/a")
    with pytest.raises(MissingBlob):
        store.blobs.read("logs/a", 0, 1)


def test_only_what_a_dead_process_left_is_cleared(store):
    accept(store)
    with scratch_file(store.scratch) as file:
        file.write(b"from another database")
        store.blobs.put("logs/foreign", file)
    before = blobs_of(store)
    with scratch_file(store.scratch) as file:
        unfinished = store.put("spool", file)
        unfinished.__enter__()
    store.clear_litter()
    assert len(blobs_of(store)) == 3
    store.clear_litter(now() + 3 * HOUR)
    assert blobs_of(store) == before


@pytest.mark.parametrize(("fields", "parts"), [({"run_key": "run"}, 8), ({"retry_key": "retry"}, 1)])
def test_racing_uploads_make_one_diagnosis(store, fields, parts):
    with ThreadPoolExecutor(8) as pool:
        accepted = list(pool.map(lambda _: accept(store, **fields), range(8)))
    assert len({one.diagnosis.id for one in accepted}) == len({one.upload for one in accepted if one.is_first}) == 1
    assert current(store, accepted[0]).parts_received == len(blobs_of(store)) == parts


def test_an_upload_that_was_never_answered_is_taken_back(store):
    alone, answered, joined = accept(store), accept(store, run_key="run"), accept(store, run_key="run")
    uploads.acknowledge(store, answered)
    uploads.withdraw_unanswered(store, no_queue, now())
    assert current(store, alone) and current(store, joined).parts_received == 2
    uploads.withdraw_unanswered(store, no_queue, now() + 2 * HOUR)
    store.clear_litter()
    assert (current(store, alone), current(store, joined).parts_received, len(blobs_of(store))) == (None, 1, 1)


def test_the_task_can_run_twice_at_once_and_again(store, settings):
    accepted = accept(store, out_of_memory())
    with ThreadPoolExecutor(2) as pool:
        assert "done" in pool.map(lambda _: task.analyse(settings, store, job_of(accepted)), range(2))
    assert task.analyse(settings, store, job_of(accepted)) == "superseded"
    library, diagnosis = Library(store), current(store, accepted)
    assert (diagnosis.status, library.report(diagnosis).verdict.culprit_ranks) == ("done", [2])
    assert library.logs(diagnosis).around("job.log", 13, count=1).lines[0].text.endswith("(most recent call last):")
    assert [blob.partition("/")[0] for blob in blobs_of(store)] == ["logs"]


def test_an_outage_does_not_use_up_the_tries(store, settings, monkeypatch):
    def unreachable(_):
        raise StorageError("no route")

    accepted = accept(store, out_of_memory())
    with monkeypatch.context() as patch:
        patch.setattr(store.blobs, "open", unreachable)
        for _ in range(task.MOST_TRIES + 1):
            assert task.analyse(settings, store, job_of(accepted)) == "postponed"
            jobs.postpone(store, job_of(accepted), HOUR)
    assert task.analyse(settings, store, job_of(accepted)) == "done"


def test_an_outage_that_lasts_ends_as_failed(store, settings, monkeypatch):
    def unreachable(_):
        raise StorageError("no route")

    accepted = accept(store, out_of_memory())
    monkeypatch.setattr(store.blobs, "open", unreachable)
    for _ in range(40):
        assert task.analyse(settings, store, job_of(accepted)) == "postponed"
        jobs.postpone(store, job_of(accepted), HOUR)
    assert task.analyse(settings, store, job_of(accepted)) == "failed"
    assert current(store, accepted).error.code == "unavailable"


def test_a_bug_in_the_analysis_fails_that_job_and_keeps_its_logs(store, settings, monkeypatch):
    monkeypatch.setattr(task, "diagnose", lambda *_: 1 / 0)
    accepted = accept(store)
    assert task.analyse(settings, store, job_of(accepted)) == "failed"
    diagnosis = current(store, accepted)
    assert (diagnosis.error.code, Library(store).logs(diagnosis).line_count) == ("internal-error", 1)


def test_removing_by_age_and_by_expiry(store):
    old, cutoff = accept(store), now()
    expired, kept = accept(store, run_key="run", expires_in=timedelta(microseconds=1)), accept(store, expires_in=HOUR)
    assert (diagnoses.remove_older(store, cutoff), diagnoses.remove_expired(store)) == (1, 1)
    assert [bool(current(store, one)) for one in (old, expired, kept)] == [False, False, True]
    assert len(blobs_of(store)) == 1


def test_an_expired_run_cannot_be_joined(store):
    expired = accept(store, run_key="run", retry_key="retry", expires_in=timedelta(microseconds=1))
    assert accept(store, run_key="run", retry_key="retry").diagnosis.id != expired.diagnosis.id
    assert len(blobs_of(store)) == 1


def test_history_is_filtered_and_paged(store):
    first = diagnosed(store, on=["gpu-1.cluster.example"], name="Pretrain 100%", tags=["nightly"])
    second = diagnosed(store, {"cause": "healthy", "fingerprint": ""}, on=["10.0.0.2"], name="eval")
    today, day = first.created_at.date(), timedelta(days=1)
    for chosen, expected in [
        ({"since": today, "until": second.created_at.date()}, [second, first]),
        ({"per_page": 1, "page": 2}, [first]),
        ({"cause": "healthy"}, [second]),
        ({"host": "gpu-1"}, [first]),
        ({"host": "10.0.0.2"}, [second]),
        ({"host": "10.0.0.3"}, []),
        ({"tag": "nightly"}, [first]),
        ({"fingerprint": "f"}, [first]),
        ({"name": "pretrain"}, [first]),
        ({"cause": "Healthy ", "name": " EVAL"}, [second]),
        ({"host": "GPU-1 ", "tag": "Nightly "}, [first]),
        ({"name": "%"}, [first]),
        ({"name": "eval", "tag": "nightly"}, []),
        ({"since": today + 2 * day}, []),
        ({"until": today - day}, []),
    ]:
        found = history.history(store, HistoryFilter(**chosen)).diagnoses
        assert [entry.id for entry in found] == [one.id for one in expected], chosen
    page = history.history(store, HistoryFilter(per_page=1))
    assert (page.total, page.pages) == (2, 2)


def test_seen_before(store):
    def seen(name, **verdict):
        found = repeats.seen_before(store, diagnosed(store, verdict, name=name).number, with_others=False)
        return found.times, found.same_job, found.same_step, found.retry_will_not_help

    assert [seen("a", step=1), seen("b", step=1)] == [(1, 1, 1, False), (2, 1, 1, False)]
    assert [seen("a"), seen("a"), seen("b", step=1)] == [(3, 2, 0, False), (4, 3, 0, True), (5, 2, 2, True)]
    assert [seen("a", cause="healthy", fingerprint="h")[0] for _ in range(2)] == [1, 1]


def test_blamed_hosts(store):
    for blamed in (["gpu-1", "gpu-2"], ["gpu-1.cluster.example", "10.0.0.1", "$(x)"], ["10.0.0.1", "$(x)"]):
        diagnosed(store, {"action": "replace-node", "culprit_hosts": blamed}, on=["gpu-3", "no\0name" * 2000])
    diagnosed(store, {"action": "fix-config", "culprit_hosts": ["gpu-2"]})
    found = hosts.blamed_hosts(store, HostFilter())
    assert [(host.host, host.times) for host in found.hosts] == [
        ("$(x)", 2),
        ("10.0.0.1", 2),
        ("gpu-1", 2),
        ("gpu-2", 1),
    ]
    assert (found.exclude, hosts.blamed_hosts(store, HostFilter(at_least=1)).exclude) == ("gpu-1", "gpu-1,gpu-2")
