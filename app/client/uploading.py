"""An upload from start to end: mask, compress, send, and wait for the verdict."""

import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx
from pydantic import ByteSize, ValidationError

from app.client.body import Body
from app.client.display import Display, display
from app.client.messages import Answer, Details, UploadError
from app.client.server import Server
from app.settings import AnalysisSettings
from app.storage.logs import pack_in, write_masked
from app.storage.logs.withheld import Withheld
from app.wording import counted
from parsers.secrets import Secrets, StreamMasker, mask_text
from parsers.sources import Input, InputError, Intake, Log, inputs_from_paths, read_documents

_LONGEST_HOLD = 2  # Seconds for which the server is asked to hold one request, so that progress keeps moving.
_SHORTEST_POLL = 0.5


def upload(
    paths: Sequence[str | Path], server: Server, details: Details, wait: float = 600, replacing: str | None = None
) -> Answer:
    """The answer is still `pending` if the analysis takes more than `wait` seconds. A failed analysis raises.

    `replacing` is the id of a diagnosis whose logs these are to take the place of.
    """
    with display() as shown, server.connect() as http:
        try:
            with tempfile.TemporaryFile() as file:
                body = Body(file)
                _fill(body, paths, details, shown)
                answer = _answer(_send(body, server, http, wait, shown, replacing))
        except OSError as error:
            raise UploadError(f"cannot compress the logs into {tempfile.gettempdir()}: {error.strerror}") from error
        answer = _awaited(answer, server, http, wait, shown)
    if answer.status == "failed":
        raise UploadError(f"{answer.error.message if answer.error else 'the analysis failed'} ({answer.url})")
    return answer


def _fill(body: Body, paths: Sequence[str | Path], details: Details, shown: Display) -> None:
    """Only masked logs are sent. What is left out gets a note: after a crash, some logs are better than none."""
    inputs, intake = inputs_from_paths(_present(paths, shown)), Intake(AnalysisSettings.from_environment().limits)
    if not inputs:
        raise InputError("there are no files to upload")
    shown.begin("compressing", sum(source.size or 0 for source in inputs) or None)
    found = Secrets()
    with tempfile.TemporaryFile() as file:
        contents = write_masked(read_documents(_announced(inputs, shown), intake), intake, file, found)
        body.add_details(details, StreamMasker(found).masked_name)
        for document in pack_in(file).documents(contents.names, Intake()):
            chunks = document.chunks if isinstance(document, Log) else [json.dumps(document.data).encode()]
            body.add_file(document.name, chunks)
    for problem in contents.problems:
        shown.tell(f"{'leaving out ' * (problem.kind == 'skipped')}{problem.name}: {problem.reason}")
    if not body.files:
        if not details.run:
            raise intake.nothing_usable()
        body.add_file(mask_text(inputs[0].name)[0], [])  # The run learns that this part has come.
    body.finish(Withheld.of(contents))


def _announced(inputs: Sequence[Input], shown: Display) -> Iterator[Input]:
    for source in inputs:
        yield source
        shown.advance(source.size or 0)


def _present(paths: Sequence[str | Path], shown: Display) -> Sequence[str | Path]:
    missing = [path for path in paths if str(path) != "-" and not os.path.exists(path)]  # noqa: PTH110 (never raises)
    if len(missing) == len(paths):
        return paths  # Reading them gives the error.
    for path in missing:
        shown.tell(f"leaving out {path}: it is not there")
    return [path for path in paths if path not in missing]


def _send(
    body: Body, server: Server, http: httpx.Client, wait: float, shown: Display, replacing: str | None
) -> httpx.Response:
    headers = {
        "Content-Type": body.content_type,
        "Content-Length": str(body.size),
        "Idempotency-Key": secrets.token_hex(16),
    }

    def post() -> httpx.Response:
        shown.begin("sending", body.size)
        hold = {"wait": int(min(wait, _LONGEST_HOLD))}
        method, path = ("PUT", f"/diagnoses/{replacing}/files") if replacing else ("POST", "/diagnoses")
        return http.request(method, path, params=hold, headers=headers, content=body.chunks(shown.advance))

    shown.tell(f"sending {counted(body.files, 'file')}, {ByteSize(body.size).human_readable(separator=' ')} compressed")
    return server.insist(post, shown.tell)


def _awaited(answer: Answer, server: Server, http: httpx.Client, wait: float, shown: Display) -> Answer:
    deadline, path, delete_token = time.monotonic() + wait, f"/diagnoses/{answer.id}", answer.delete_token
    if answer.status == "pending" and wait:
        shown.tell(f"waiting for {answer.url}")  # The link must not be lost if this process is killed.
    while answer.status == "pending" and (asked := time.monotonic()) < deadline:
        if answer.progress:
            shown.begin(answer.progress.stage, 1, answer.progress.fraction)
        try:
            answer = _answer(server.insist(lambda: http.get(path, params={"wait": _LONGEST_HOLD}), shown.tell))
        except UploadError as error:  # The logs are stored, so the upload has not failed.
            shown.tell(str(error))
            break
        if answer.status == "pending":
            time.sleep(max(asked + _SHORTEST_POLL - time.monotonic(), 0))
    return answer.model_copy(update={"delete_token": delete_token})


def _answer(response: httpx.Response) -> Answer:
    try:
        return Answer.model_validate_json(response.content)
    except ValidationError as error:
        raise UploadError(f"{response.url.copy_with(query=None)} did not answer as a ranklane server does") from error
