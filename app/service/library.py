"""Reports and stored logs as objects, with the latest few kept ready."""

from collections.abc import Iterable
from functools import lru_cache, partial

from app.changes import Profile, compared
from app.diagnosis.attribution import Attribution
from app.report import Report
from app.storage import diagnoses, uploads
from app.storage.diagnoses import StoredDiagnosis
from app.storage.logs import Pack, StoredLogs
from app.storage.store import Store
from app.storage.tables import UploadRow


def open_pack(store: Store, blob: str, size: int) -> Pack:
    return Pack(partial(store.blobs.read, blob), size)


def packed(rows: Iterable[UploadRow]) -> tuple[tuple[str, int], ...]:
    """The raw spool is never among these."""
    return tuple((row.blob, row.size) for row in rows if row.is_packed)


class Library:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reports = lru_cache(4)(self._load_report)
        self._logs = lru_cache(8)(self._load_logs)

    def report(self, diagnosis: StoredDiagnosis) -> Report | None:
        """Changes are never stored, so a baseline's lines go when it does."""
        return self.report_since(diagnosis, diagnoses.find_baseline(self._store, diagnosis.baseline))

    def report_since(self, diagnosis: StoredDiagnosis, baseline: StoredDiagnosis | None) -> Report | None:
        report = self._reports(diagnosis.number, diagnosis.report_revision)
        if not (report and baseline):
            return report
        own, theirs = (diagnoses.profile_json(self._store, each.number) for each in (diagnosis, baseline))
        if not (own and theirs):
            return report
        return compared(report, Profile.model_validate_json(own), Profile.model_validate_json(theirs))

    def logs(self, diagnosis: StoredDiagnosis) -> StoredLogs:
        packs = packed(uploads.of_diagnosis(self._store, diagnosis.number))
        return self._logs(diagnosis.number, diagnosis.report_revision, packs)

    def _load_report(self, number: int, _revision: int) -> Report | None:
        stored = diagnoses.report_json(self._store, number)
        return Report.model_validate_json(stored) if stored else None

    def _load_logs(self, number: int, _revision: int, packs: tuple[tuple[str, int], ...]) -> StoredLogs:
        stored = diagnoses.attribution_json(self._store, number)
        ranks_of = Attribution.from_json(stored.decode()).ranks if stored else None
        return StoredLogs([open_pack(self._store, *pack) for pack in packs], ranks_of)
