"""Packs in memory."""

import io

import polars as pl

from app.storage.logs import Pack, StoredLogs, write_pack
from parsers.sources import Input, Intake, read_documents


def inputs(files):
    encoded = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    return [Input(name, lambda data=data: io.BytesIO(data)) for name, data in encoded.items()]


def packed(files):
    intake, blob = Intake(), io.BytesIO()
    write_pack(read_documents(inputs(files), intake), intake, blob)
    return blob.getvalue()


def opened(blob, reads=None):
    def read(start, end):
        assert 0 <= start < end <= len(blob)
        if reads is not None:
            reads.append(end - start)
        return blob[start:end]

    return Pack(read, len(blob))


def ranks_by_label(_, lines, __):
    return lines.str.extract(r"^(\d+): ").cast(pl.Int64)


def stored(*uploads):
    return StoredLogs([opened(packed(files)) for files in uploads], ranks_by_label)
