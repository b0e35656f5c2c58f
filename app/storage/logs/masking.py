"""Writes packs in which no secret is left. A value may stand anywhere before the line that shows it to be one."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from app.storage.logs.layout import Contents
from app.storage.logs.pack import Pack
from app.storage.logs.writer import write_pack
from parsers.secrets import Secrets
from parsers.sources import Document, Intake


def write_masked(
    documents: Iterable[Document],
    intake: Intake,
    file: IO[bytes],
    secrets: Secrets,
    masked: int = 0,
    scratch: Path | None = None,
) -> Contents:
    """`file` is empty, and can be read too. `secrets` gains the values that were found."""
    known = len(secrets.values)
    contents = write_pack(documents, intake, file, secrets, masked)
    if len(secrets.values) == known:
        return contents
    with TemporaryFile(dir=scratch) as second:
        contents = write_again(pack_in(file), second, secrets)
        file.seek(0)
        file.truncate()
        second.seek(0)
        shutil.copyfileobj(second, file)
    return contents


def write_again(pack: Pack, file: IO[bytes], secrets: Secrets, without: int | None = None) -> Contents:
    """With today's rules, and without the file of that number."""
    was = pack.contents
    intake = Intake(bytes_read=was.bytes_read, files_seen=was.files_seen, problems=list(was.problems))
    if without is not None:
        intake.bytes_read, intake.files_seen = max(was.bytes_read - was.sizes[without], 0), was.files_seen - 1
    documents = (each for number, each in enumerate(pack.documents(was.names, Intake())) if number != without)
    return write_pack(documents, intake, file, secrets, was.masked_secrets)


def pack_in(file: IO[bytes]) -> Pack:
    """Of a file that has just been written."""
    file.flush()
    return Pack(lambda start, end: os.pread(file.fileno(), end - start, start), file.tell())
