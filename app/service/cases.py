"""A resolved diagnosis as a labelled case, laid out as the folders of sample_logs/ are."""

import json
import time
import zipfile
from collections.abc import Iterator

from app.report import Report
from app.storage.logs import StoredLogs
from app.storage.records import Resolution
from parsers.sources import Intake, Log


class _Pipe:
    """Takes what a zip file writes, so that it is sent on and never held whole."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes, /) -> int:
        self._written += data
        return len(data)

    def flush(self) -> None: ...

    def close(self) -> None: ...

    def drained(self) -> bytes:
        data, self._written = bytes(self._written), bytearray()
        return data


class LabelledCase:
    def __init__(self, report: Report, resolution: Resolution) -> None:
        verdict = report.verdict
        cause = resolution.cause or verdict.cause
        is_corrected = cause != verdict.cause
        self.name = f"{cause}-{resolution.recorded_at:%Y%m%d-%H%M%S}"
        corrected = f"Corrected from {verdict.cause} ({verdict.summary})." if is_corrected else f"{verdict.summary}."
        self._label = {
            "title": report.name or cause,
            "origin": "field",
            "cause": [cause],
            # A correction says nothing of who was to blame.
            "culprit_ranks": None if is_corrected else verdict.culprit_ranks,
            "world_size": report.world_size,
            "why": f"{corrected} Fixed by: {resolution.fix}" if resolution.fix else corrected,
        }

    def zipped(self, logs: StoredLogs) -> Iterator[bytes]:
        pipe = _Pipe()
        with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(self._member("expect.json"), json.dumps(self._label, indent=2) + "\n")
            for document in logs.documents(Intake()):
                with archive.open(self._member(f"logs/{document.name}"), "w", force_zip64=True) as member:
                    for chunk in document.chunks if isinstance(document, Log) else [json.dumps(document.data).encode()]:
                        member.write(chunk)
                        yield pipe.drained()
        yield pipe.drained()

    def _member(self, path: str) -> zipfile.ZipInfo:
        """A name is the uploader's, and must not lead out of the folder."""
        parts = ["_" if part == ".." else part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
        member = zipfile.ZipInfo("/".join([self.name, *parts]), time.gmtime()[:6])
        member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
        return member
