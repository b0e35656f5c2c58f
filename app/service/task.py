"""The analysis task, the same on both queues: mask and pack what is spooled, then diagnose all that is packed.

It may be killed anywhere and run again, or run twice at once.
"""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from app.diagnosis import Context, diagnose
from app.service.library import open_pack, packed
from app.service.logbook import log
from app.service.settings import ServerSettings
from app.service.spool import SpoolReader
from app.storage import diagnoses, jobs, uploads
from app.storage.blobs import scratch_file
from app.storage.errors import OUTAGES, MissingBlob, is_disk_full
from app.storage.jobs import Job
from app.storage.logs import DamagedPack, StoredLogs, write_again, write_masked, write_pack
from app.storage.logs.withheld import set_apart
from app.storage.records import OVER_LIMIT, UNUSABLE, Failure, Progress
from app.storage.store import Store
from app.storage.tables import UploadRow
from app.wording import listed
from parsers.secrets import Secrets, StreamMasker, mask_text, rules_version
from parsers.sources import InputError, Intake, LimitExceeded, Log, read_documents
from parsers.sources.intake import printable

Outcome = Literal["done", "failed", "superseded", "postponed"]

_MOST_POSTPONEMENTS = 40
# More than one, because a worker is usually killed for reasons that have nothing to do with its job.
MOST_TRIES = 5
_PROGRESS_EVERY_SECONDS = 0.4


def warm_up(settings: ServerSettings) -> None:
    """Compiles the scanners now, so that the first job does not wait for that."""
    line = b"[rank0]: RuntimeError: warm-up\n"
    write_pack([Log("log", iter([line]))], Intake(), io.BytesIO())
    with suppress(InputError):
        diagnose([Log("log", iter([line]))], Intake(), Context(signatures=settings.signatures))


def analyse(settings: ServerSettings, store: Store, job: Job) -> Outcome:
    try:
        if not (begun := jobs.begin(store, job)):
            return "superseded"
        if failure := _Try(settings, store, job, begun).run():
            jobs.fail(store, job, failure)
        store.clear_litter()
    except OUTAGES as error:
        log("analysis could not use storage", error=error, diagnosis=job.diagnosis)
        return "postponed"
    return "failed" if failure else "done"


class _Try:
    def __init__(self, settings: ServerSettings, store: Store, job: Job, begun: jobs.Begun) -> None:
        self._settings, self._store, self._job, self._begun = settings, store, job, begun
        self._progress: Callable[[], Progress] = Progress
        self._secrets = Secrets()
        self._known_to: dict[int, int] = {}  # How many of their values each upload was masked with.

    def run(self) -> Failure | None:
        if self._begun.tries > MOST_TRIES:
            return jobs.given_up("worker-died", f"The worker process died on each of {MOST_TRIES} tries.")
        try:
            with self._reporting_progress():
                self._pack_spools()
                self._mask_again()
                if self._secrets.values or self._secrets.digests:
                    uploads.mask_description(self._store, self._job.diagnosis, StreamMasker(self._secrets).masked_name)
                return self._diagnose()
        except InputError as error:
            return _refused(error)
        except (MissingBlob, DamagedPack) as error:
            event = "stored logs cannot be read; do all servers and workers share RANKLANE_STORAGE_URL?"
            log(event, error=error, diagnosis=self._job.diagnosis)
            return Failure(code="logs-missing", message="The stored logs are missing or damaged.")
        except OUTAGES as error:
            if is_disk_full(error):
                return jobs.given_up("disk-full", "The server's disk has no room for the logs.")
            if self._begun.postponements >= _MOST_POSTPONEMENTS:
                log("analysis could not use storage", error=error, diagnosis=self._job.diagnosis)
                return jobs.given_up("unavailable", "The server's storage kept failing; its log has the error.")
            raise
        except Exception as error:
            log("analysis raised", error=error, diagnosis=self._job.diagnosis)
            return jobs.given_up("internal-error", "The analysis met a bug in ranklane; the server's log has it.")

    def _uploads(self) -> Sequence[UploadRow]:
        return uploads.of_diagnosis(self._store, self._job.diagnosis)

    def _pack_spools(self) -> None:
        rows = self._uploads()
        reader, size = SpoolReader(), sum(row.size for row in rows if not row.is_packed) or 1
        self._progress = lambda: Progress(stage="storing", fraction=min(reader.bytes_read / size, 1) / 2)
        # The limits are for the whole diagnosis, so each upload is counted on from the one before.
        used = Intake(self._settings.limits)
        for row in rows:
            try:
                if not row.is_packed:
                    used = self._pack(row, reader, Intake(used.limits) if row.replaces else used)
                else:
                    contents = open_pack(self._store, row.blob, row.size).contents
                    used.bytes_read, used.files_seen = contents.bytes_read, contents.files_seen
                    self._secrets.digests |= contents.digests
            except MissingBlob:
                if any(current.blob == row.blob for current in self._uploads()):
                    raise  # Else it was deleted meanwhile, or packed by another worker.

    def _pack(self, row: UploadRow, reader: SpoolReader, used: Intake) -> Intake:
        """An upload that cannot be used leaves an empty pack that says why, for the report to list."""
        with self._store.blobs.open(row.blob) as spool, scratch_file(self._store.scratch) as pack:
            (inputs, withheld), intake, failure = set_apart(reader.inputs(spool)), _counting_on(used), None
            intake.problems += (replace(problem, name=printable(problem.name)) for problem in withheld.problems)
            self._secrets.digests |= withheld.digests
            try:
                documents, masked = read_documents(inputs, intake), withheld.masked_secrets
                if not write_masked(documents, intake, pack, self._secrets, masked, self._store.scratch).names:
                    failure = _refused(intake.nothing_usable())
            except LimitExceeded as error:
                intake, failure = _counting_on(used), _refused(error)
                intake.skip(listed([source.name for source in inputs], most=1), failure.message)
                pack.seek(0)
                pack.truncate()
                write_pack([], intake, pack, self._secrets)
            uploads.replace_logs(self._store, row, pack, failure)
        self._known_to[row.number] = len(self._secrets.values)
        return intake

    def _mask_again(self) -> None:
        """Stored logs that older rules masked, or that may hold a value which another upload shows to be secret."""
        while due := [row for row in self._uploads() if row.is_packed and self._is_due_for_masking(row)]:
            for row in due:
                self._known_to[row.number] = len(self._secrets.values)
                with scratch_file(self._store.scratch) as file:
                    write_again(open_pack(self._store, row.blob, row.size), file, self._secrets)
                    uploads.replace_logs(self._store, row, file, Failure(**row.error) if row.error else None)

    def _is_due_for_masking(self, row: UploadRow) -> bool:
        contents, secrets = open_pack(self._store, row.blob, row.size).contents, self._secrets
        if row.number not in self._known_to and contents.rules != rules_version():
            return True
        return self._known_to.get(row.number, 0) < len(secrets.values) or not secrets.digests <= contents.digests

    def _diagnose(self) -> Failure | None:
        rows, intake = self._uploads(), Intake(self._settings.limits)
        packs = [open_pack(self._store, *pack) for pack in packed(rows)]
        if rows and rows[-1].error and not any(pack.contents.names for pack in packs):
            return Failure(**rows[-1].error)
        logs, size = StoredLogs(packs, None), sum(sum(pack.contents.sizes) for pack in packs) or 1
        self._progress = lambda: Progress(stage="analysing", fraction=0.5 + 0.45 * min(intake.bytes_read / size, 1))
        context = Context(self._begun.exit_code, self._begun.partial, self._settings.signatures)
        diagnosis = diagnose(logs.documents(intake), intake, context)
        diagnosis.report.masked_secrets = logs.masked_secrets
        self._profile_the_baseline()
        stored = diagnosis.attribution.to_json(), diagnosis.profile.model_dump_json(), diagnosis.incident
        jobs.finish(self._store, self._job, diagnosis.report, *stored)
        return None

    def _profile_the_baseline(self) -> None:
        """Format 1 kept none. The baseline's own report stays as it is."""
        baseline = diagnoses.find_baseline(self._store, self._begun.baseline)
        if not baseline or baseline.status != "done" or diagnoses.profile_json(self._store, baseline.number):
            return
        with suppress(MissingBlob, DamagedPack, InputError):
            rows, intake = uploads.of_diagnosis(self._store, baseline.number), Intake(self._settings.limits)
            logs = StoredLogs([open_pack(self._store, *pack) for pack in packed(rows)])
            good_run = diagnose(logs.documents(intake), intake, Context(baseline.exit_code))
            jobs.keep_profile(self._store, baseline.number, good_run.profile.model_dump_json())

    @contextmanager
    def _reporting_progress(self) -> Iterator[None]:
        ended = threading.Event()

        def report() -> None:
            while not ended.wait(_PROGRESS_EVERY_SECONDS):
                with suppress(*OUTAGES):
                    jobs.note_progress(self._store, self._job, self._progress())

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _counting_on(used: Intake) -> Intake:
    return Intake(used.limits, used.bytes_read, used.files_seen)


def _refused(error: InputError) -> Failure:
    return Failure(code=OVER_LIMIT if isinstance(error, LimitExceeded) else UNUSABLE, message=mask_text(str(error))[0])
