"""What a route gets at: one `Visit` per request, which checks the visitor's rights in every method.

Plain methods block, so call them from `def` routes. Whatever is not allowed or not usable raises `Refusal`, which the
gate answers as JSON or as a page.
"""

import re
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request, Response

from app.catalogue.entry import Entry
from app.catalogue.site import Site, load_signatures
from app.report import Report
from app.service.library import open_pack
from app.service.running import Service
from app.storage import diagnoses, history, hosts, jobs, repeats, uploads
from app.storage.diagnoses import StoredDiagnosis
from app.storage.logs import StoredLogs
from app.storage.records import BlamedHosts, HistoryFilter, HistoryPage, HostFilter, SeenBefore
from app.storage.removal import NotRemoved, remove_file
from app.web.access import OWNER_COOKIE, SESSION_COOKIE, SESSION_SECONDS, Access, end_session, new_session, same
from app.web.bodies import Body
from app.web.errors import Refusal, forbidden, no_such_diagnosis
from app.web.fields import ResolutionFields, UploadFields
from app.web.uploading import Receipt, Upload, require_room_in_queue

__all__ = ["CurrentVisit", "LinkedDiagnosis", "Receipt", "Visit", "visit_of"]

_ID = re.compile(r"[0-9a-f]{32}")
_OWNER_SECONDS = 365 * 86_400


class Visit:
    def __init__(self, request: Request) -> None:
        self.service: Service = request.app.state.service
        self.settings = self.service.settings
        self.access = Access.of(request, self.service)
        self.base_path = self.settings.base_path
        self.may_upload, self.may_list = self.access.may_upload, self.access.may_list
        self.signed_in = self.access.role != "visitor"
        self.can_sign_in = not (self.settings.public or self.access.started_the_server)
        self._request, self._store = request, self.service.store
        self._body = Body(request, UploadFields.model_fields)

    def url(self, path: str) -> str:
        origin = f"{self._request.scope['scheme']}://{self._request.headers.get('host', '')}"
        return (self.settings.base_url or origin) + path

    def link(self, id: str) -> str:
        return self.url(f"/d/{id}")

    def owns(self, diagnosis: StoredDiagnosis) -> bool:
        return self.access.owns(diagnosis)

    def sign_in(self, response: Response, token: str) -> None:
        self._set_cookie(response, SESSION_COOKIE, new_session(self.service, token), "", SESSION_SECONDS)

    def sign_out(self, response: Response) -> None:
        end_session(self.service, self._request.cookies.get(SESSION_COOKIE, ""))
        self._set_cookie(response, SESSION_COOKIE, "", "", 0)

    def remember(self, response: Response, receipt: Receipt) -> None:
        if receipt.delete_token:
            self.claim(response, receipt.diagnosis, receipt.delete_token)

    def claim(self, response: Response, diagnosis: StoredDiagnosis, token: str) -> None:
        """The cookie is sent only under /d/{id}, so that is where an owner's forms must post."""
        if not same(token.strip(), diagnosis.delete_token):
            raise forbidden("That is not this diagnosis's delete token.")
        self._set_cookie(response, OWNER_COOKIE, diagnosis.delete_token, f"/d/{diagnosis.id}", _OWNER_SECONDS)

    def _set_cookie(self, response: Response, name: str, value: str, path: str, seconds: int) -> None:
        secure = self.url("").startswith("https:")
        response.set_cookie(name, value, seconds, path=self.base_path + path or "/", secure=secure, httponly=True)

    def diagnosis(self, id: str) -> StoredDiagnosis:
        if _ID.fullmatch(id) and (found := diagnoses.find(self._store, id)):
            return found
        raise no_such_diagnosis()

    def report(self, diagnosis: StoredDiagnosis) -> Report | None:
        """While more logs are analysed, it is the previous report."""
        report = self.service.library.report(diagnosis)
        return report and report.model_copy(update={"name": diagnosis.name, "ci_url": diagnosis.ci_url})

    def logs(self, diagnosis: StoredDiagnosis) -> StoredLogs:
        return self.service.library.logs(diagnosis)

    def history(self, chosen: HistoryFilter) -> HistoryPage:
        self.access.require_list()
        return history.history(self._store, chosen)

    def blamed_hosts(self, chosen: HostFilter) -> BlamedHosts:
        self.access.require_list()
        return hosts.blamed_hosts(self._store, chosen)

    def seen_before(self, diagnosis: StoredDiagnosis) -> SeenBefore | None:
        """Whoever has the link gets the counts and the fix, and no other link."""
        if self.settings.public or not diagnosis.report_revision:
            return None
        return repeats.seen_before(self._store, diagnosis.number, with_others=self.may_list)

    def since_the_last_good_run(self, diagnosis: StoredDiagnosis) -> tuple[StoredDiagnosis, Report] | None:
        """For a failure whose uploader named no baseline. It is shown to those who may list, and never kept."""
        good_run = history.last_good_run(self._store, diagnosis) if self.may_list else None
        report = good_run and self.service.library.report_since(diagnosis, good_run)
        return (good_run, report) if good_run and report and report.baseline else None

    def baseline(self, diagnosis: StoredDiagnosis) -> StoredDiagnosis | None:
        return diagnoses.find_baseline(self._store, diagnosis.baseline) if self.may_list else None

    @property
    def causes(self) -> list[Entry]:
        site = load_signatures(self.settings.signatures) if self.settings.signatures else Site()
        return [entry for entry in site.entries if entry.family != "notes" and entry.id != "inconclusive"]

    def resolve(self, diagnosis: StoredDiagnosis, given: ResolutionFields) -> None:
        """What it leaves out is removed."""
        self.access.require_owner(diagnosis)
        if given.cause and given.cause not in (entry.id for entry in self.causes):
            raise Refusal(422, "invalid-field", "cause: it must be the id of a cause in the catalogue.")
        diagnoses.resolve(self._store, diagnosis.number, given.fix or None, given.cause or None)

    @property
    def pasted(self) -> str:
        """For the form to show again after a refusal."""
        return self._body.pasted.decode(errors="replace")

    async def upload(self, wait: float, to: StoredDiagnosis | None = None) -> Receipt:
        """Reads the request's body, so the route must declare no Form or File parameter."""
        if to:
            self.access.require_owner(to)
        else:
            self.access.require_upload()
        upload = Upload(self.service, wait, to, self.may_list, self._request.method == "PUT", self.link(""))
        return await upload.from_request(self._request, self._body)

    async def upload_folder(self, path: Path, name: str, wait: float) -> Receipt:
        self.access.require_upload()
        return await Upload(self.service, wait).from_sample(path, name)

    def reanalyse(self, diagnosis: StoredDiagnosis) -> None:
        self.access.require_owner(diagnosis)
        require_room_in_queue(self.service)
        jobs.request_reanalysis(self._store, diagnosis.number, self.service.queue.enqueue)

    def remove_file(self, diagnosis: StoredDiagnosis, name: str) -> None:
        self.access.require_owner(diagnosis)
        require_room_in_queue(self.service)
        rows = [row for row in uploads.of_diagnosis(self._store, diagnosis.number) if row.is_packed]
        packed = [(row, open_pack(self._store, row.blob, row.size)) for row in rows]
        try:
            remove_file(self._store, packed, name, self.service.queue.enqueue)
        except NotRemoved as error:
            raise Refusal(409, "not-removed", str(error)) from error

    def delete(self, diagnosis: StoredDiagnosis) -> None:
        self.access.require_owner(diagnosis)
        diagnoses.remove(self._store, diagnosis.number)


def visit_of(request: Request) -> Visit:
    if "ranklane.visit" not in request.scope:
        request.scope["ranklane.visit"] = Visit(request)
    visit: Visit = request.scope["ranklane.visit"]
    return visit


CurrentVisit = Annotated[Visit, Depends(visit_of)]


def _linked_diagnosis(visit: CurrentVisit, id: str) -> StoredDiagnosis:
    return visit.diagnosis(id)


LinkedDiagnosis = Annotated[StoredDiagnosis, Depends(_linked_diagnosis)]
