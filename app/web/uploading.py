"""An upload from first byte to answer: admit it, spool it, record it, wait for its analysis, acknowledge it."""

import asyncio
import hashlib
import re
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.service.metrics import UPLOADED_BYTES
from app.service.running import Service
from app.service.spool import Spool
from app.storage import diagnoses, uploads
from app.storage.blobs import require_space
from app.storage.diagnoses import StoredDiagnosis
from app.storage.records import UNUSABLE
from app.storage.tables import now
from app.web.bodies import RAW_NAME, Body
from app.web.errors import Refusal, forbidden, invalid_fields, no_such_diagnosis, unusable
from app.web.fields import UploadFields
from parsers.secrets import mask_text
from parsers.sources import Intake, inputs_from_paths

# Added to the wait: a server that has not answered by then is taken for dead.
_TIME_TO_ANSWER = timedelta(minutes=5)
_MULTIPART_BYTES_PER_FILE = 1024


@dataclass(frozen=True)
class Receipt:
    diagnosis: StoredDiagnosis
    delete_token: str | None


async def settled(service: Service, id: str, wait: float) -> StoredDiagnosis:
    """The diagnosis once it is no longer pending, or as it is after `wait` seconds."""
    started = time.monotonic()
    while diagnosis := await run_in_threadpool(diagnoses.find, service.store, id):
        waited = time.monotonic() - started
        if diagnosis.status != "pending" or waited >= wait or service.closing.is_set():
            return diagnosis
        await asyncio.sleep(min(0.01 + waited / 10, 0.25, wait - waited))
    raise no_such_diagnosis()


def require_room_in_queue(service: Service) -> None:
    if diagnoses.count_pending(service.store) >= service.settings.max_queue:
        message = f"The queue is full at {service.settings.max_queue:,} (RANKLANE_MAX_QUEUE). Try again shortly."
        raise Refusal(503, "overloaded", message, {"Retry-After": "10"})


class Upload:
    def __init__(
        self,
        service: Service,
        wait: float,
        to: StoredDiagnosis | None = None,
        may_list: bool = False,
        replaces: bool = False,
        link_prefix: str | None = None,
    ) -> None:
        self._replaces, self._link_prefix = replaces, link_prefix
        self._service, self._wait, self._to, self._may_list = service, wait, to, may_list

    async def from_request(self, request: Request, body: Body) -> Receipt:
        key = request.headers.get("idempotency-key")
        length = request.headers.get("content-length", "")
        with closing(await run_in_threadpool(self._admit, int(length) if length.isdecimal() else 0)) as spool:
            await body.receive(spool)
            accepted = await run_in_threadpool(self._record, spool, _fields(request, body), key)
        return await self._answer(accepted)

    async def from_sample(self, folder: Path, name: str) -> Receipt:
        def record() -> uploads.Accepted:
            with closing(self._admit(0)) as spool:
                for source in inputs_from_paths([folder]):
                    spool.begin_file(source.name)
                    with source.open() as file:
                        spool.write(file.read())
                return self._record(spool, UploadFields(name=name), None, is_sample=True)

        return await self._answer(await run_in_threadpool(record))

    def _admit(self, length: int) -> Spool:
        """Refuses what it can before the body is sent."""
        settings = self._service.settings
        Intake(settings.limits).count_bytes(length - settings.max_files * _MULTIPART_BYTES_PER_FILE)
        require_room_in_queue(self._service)
        require_space(settings.data_dir, length)
        return Spool(settings.data_dir, settings.limits)

    def _record(self, spool: Spool, fields: UploadFields, key: str | None, is_sample: bool = False) -> uploads.Accepted:
        settings, store = self._service.settings, self._service.store
        if fields.run and settings.public:
            raise forbidden("A public server joins nothing: leave out `run`, and send all logs in one upload.")
        if not spool.size and not (spool.names and (fields.parts or 1) > 1):
            raise _nothing_sent(spool)
        baseline = self._baseline(fields.baseline) if fields.baseline else None
        spool.seal()
        with store.put("spool", spool.file) as blob:
            new = uploads.NewUpload(
                blob=blob,
                size=spool.size,
                answer_by=now() + timedelta(seconds=self._wait) + _TIME_TO_ANSWER,
                to=self._to.number if self._to else None,
                replaces=self._replaces,
                is_sample=is_sample,
                may_list=self._may_list,
                retry_key=self._retry_key(key, fields, spool) if key else None,
                digest=spool.digest,
                run_key=_hashed(fields.run) if fields.run else None,
                baseline=baseline,
                notice_prefix=self._link_prefix if settings.notify else None,
                expires_in=fields.expires_in or settings.default_expiry,
                **fields.model_dump(include={"parts", "name", "tags", "exit_code", "ci_url"}),
            )
            accepted = uploads.accept(store, new, self._service.queue.enqueue)
        UPLOADED_BYTES.inc(spool.size)
        return accepted

    def _baseline(self, given: str) -> int:
        """Whoever knows its id can read it, so they may pass its lines on."""
        id = re.search(r"\b[0-9a-f]{32}\b", given)
        found = diagnoses.find(self._service.store, id[0]) if id else None
        if not found:
            raise Refusal(422, "invalid-field", "baseline: there is no such diagnosis. It may have expired.")
        return found.number

    def _retry_key(self, key: str, fields: UploadFields, spool: Spool) -> str:
        # Strangers must not be able to use up each other's keys.
        stranger = spool.digest if self._service.settings.public else None
        return _hashed(repr((key, fields.run, self._to and self._to.id, stranger)))

    async def _answer(self, accepted: uploads.Accepted) -> Receipt:
        diagnosis = await settled(self._service, accepted.diagnosis.id, self._wait)
        if failure := await run_in_threadpool(uploads.acknowledge, self._service.store, accepted):
            raise unusable(failure)
        return Receipt(diagnosis, diagnosis.delete_token if accepted.is_first else None)


def _fields(request: Request, body: Body) -> UploadFields:
    given: dict[str, object] = {}
    for name in UploadFields.model_fields:
        values = request.query_params.getlist(name) + [value.decode(errors="replace") for value in body.fields[name]]
        if values:
            given[name] = values if name == "tags" else values[-1]
    try:
        return UploadFields.model_validate(given)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


def _nothing_sent(spool: Spool) -> Refusal:
    if spool.names in ([], [RAW_NAME]):
        return Refusal(400, "nothing-sent", "Nothing was sent: the upload is empty. Choose a file, or paste a log.")
    intake = Intake()
    for name in spool.names:
        intake.skip(name, "it is empty")
    return Refusal(422, UNUSABLE, mask_text(str(intake.nothing_usable()))[0])


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
