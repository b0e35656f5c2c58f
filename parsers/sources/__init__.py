"""Opens files, folders and archives, and yields their logs as UTF-8 and their dumps as plain data."""

from parsers.sources.documents import HEAD_BYTES, Document, Dump, Log, read_documents
from parsers.sources.inputs import Input, inputs_from_paths
from parsers.sources.intake import InputError, Intake, LimitExceeded, Limits, Problem
from parsers.sources.not_logs import not_a_log
from parsers.sources.stream import Stream

__all__ = [
    "HEAD_BYTES",
    "Document",
    "Dump",
    "Input",
    "InputError",
    "Intake",
    "LimitExceeded",
    "Limits",
    "Log",
    "Problem",
    "Stream",
    "inputs_from_paths",
    "not_a_log",
    "read_documents",
]
