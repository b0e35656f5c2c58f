"""Takes one file out of a diagnosis. Packs never change, so its upload's is written anew without it."""

from collections.abc import Sequence

from app.storage import jobs, uploads
from app.storage.blobs import scratch_file
from app.storage.diagnoses import locked
from app.storage.logs import Pack, StoredLogs, write_again
from app.storage.records import Failure
from app.storage.store import Store
from app.storage.tables import UploadRow
from parsers.secrets import Secrets


class NotRemoved(Exception):
    """The message is one line, meant for people."""


def remove_file(store: Store, packed: Sequence[tuple[UploadRow, Pack]], name: str, enqueue: jobs.Enqueue) -> None:
    """Raises `UnknownFile` too."""
    logs = StoredLogs([pack for _, pack in packed])
    place, number = logs.place_of(name)
    if len(logs.files()) == 1:
        raise NotRemoved("That is the diagnosis's only file. Delete the diagnosis instead.")
    row, pack = packed[place]
    with scratch_file(store.scratch) as file:
        write_again(pack, file, Secrets(digests=set(pack.contents.digests)), without=number)
        if not uploads.replace_logs(store, row, file, Failure(**row.error) if row.error else None):
            raise NotRemoved("The logs changed meanwhile. Try again.")
    with store.database.write() as session:
        if diagnosis := locked(session, row.diagnosis):
            jobs.request_analysis(session, diagnosis, enqueue)
