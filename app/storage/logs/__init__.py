"""Stored logs: each upload becomes one immutable blob, a pack, which is only ever read by byte ranges.

Writing, with every secret masked, in file names too
    contents = write_masked(read_documents(inputs, intake), intake, file, secrets)
    contents.names, .masked_secrets, .bytes_read, .files_seen     no names: raise `intake.nothing_usable()`
Opening
    logs = StoredLogs([Pack(read, size), ...], attribution.ranks)      `read(start, end) -> bytes`; oldest pack first
    A name that an earlier pack has becomes `name (2)`. Both classes are immutable, safe to share between threads and
    worth caching: making a `Pack` reads its index. A pack that cannot be understood raises `DamagedPack`.
Analysing
    logs.documents(intake)        as they were written. It adds the packs' problems and the bytes read to `intake`.
    logs.masked_secrets           over all packs; the analysis cannot count what is already masked
Viewing
    logs.files()                  the `FileInfo` of every file, in order. A dump reads as JSON, an entry to a line.
    logs.around(file, line, only, count=200)       raises `UnknownFile`; a line past the end means the last
    logs.after(cursor, only, count=200)            None: from the start
    logs.before(cursor, only, count=200)           None: from the end
    logs.last_lines(lane, count=40)                of a report's `Lane`; `lines_of` takes one of its files

`only` is an optional `Filter(files, rank, severity, search)`, and each query answers with a `Page(lines, earlier,
later)`. All files count as one run of `logs.line_count` lines, and a cursor is a place in that run, so it stays good
when packs are added. A query stops after a fixed amount of work: a page may be short or empty while its cursor is not
None, and then the caller asks again.
"""

from app.storage.logs.layout import Contents, DamagedPack
from app.storage.logs.masking import pack_in, write_again, write_masked
from app.storage.logs.pack import Pack
from app.storage.logs.queries import Filter, Line, Page, Severity
from app.storage.logs.stored import StoredLogs
from app.storage.logs.table import UnknownFile
from app.storage.logs.writer import write_pack

__all__ = [
    "Contents",
    "DamagedPack",
    "Filter",
    "Line",
    "Pack",
    "Page",
    "Severity",
    "StoredLogs",
    "UnknownFile",
    "pack_in",
    "write_again",
    "write_masked",
    "write_pack",
]
