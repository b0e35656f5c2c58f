"""What launchers, platforms and scripts put in front of a line, and what that says about who printed it.

The patterns run in polars on every line, and in `re` once per distinct prefix, so they use the syntax common to both.
"""

import re
from functools import lru_cache
from typing import Any

import polars as pl

from parsers.lines import KEY_SEPARATOR, Speaker

_CLOCK = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?"
RECORD = r"\[(?:record|cell) \d+\] ?"  # Where in an export or a notebook the line was.
_TAGS = [
    r" *\[rank(?P<rank>\d{1,7})\]:",
    r"\[[a-z_]+(?P<local_rank>\d{1,4})\]:",  # torchrun --tee
]
_PLATFORMS = [
    *_TAGS,
    r"(?:P\d+ )? *(?P<task>\d{1,6}):(?: |$)",  # srun --label
    r"\[(?:[^\s\],]+,(?:mpirank:)?)?(?P<mpi_rank>\d{1,7})(?:,(?P<node>[\w-]+))?\](?:\[[\w.-]+:\d+\])?<std(?:out|err)>:",
    r"\[pod/(?P<node>[^/\]]+)/[^\]]+\] ",  # kubectl --prefix
    r"\[(?P<node>[a-z][\w.-]*-\d+)\] ",  # kubetail
    r"(?P<node>[a-z][\w.-]*\d) +\| ",  # docker compose
    r"(?P<node>[a-z][a-z.-]*\d[a-zA-Z\d.-]*|\d+\.\d+\.\d+\.\d+|localhost):(?: |$)",  # pdsh
    r"\((?P<node>[\w-]+), rank=\d+, pid=\d+(?:, ip=[^)]+)?\) ",  # SkyPilot, whose "rank" is a node
    # Ray and vLLM
    r"\((?P<name>(?:[^()]|\([^()]*\))*?) ?pid=(?P<worker_pid>\d{1,9})(?:, ip=(?P<node>[^)]+))?\)(?:\[0m)? ?",
    rf"\[(?:{_CLOCK})? (?P<name>(?:[A-Z_]*[DPTEC]P\d+ ?)+)\] ",  # SGLang
]
_ANONYMOUS = [
    r"(?:[A-Z][a-z]{2} [ \d]\d [\d:]{8}|[\d-]{10}T[\d:]{8}[+-][\d:]{4,5}) [\w.-]+ [\w.-]+\[\d+\]: ",  # journalctl
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)(?: (?:\d\d[OE][ +])?|$)",  # CI, containers
    r"\[?[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:]{8} \d{4}\]?",  # mpirun --timestamp-output
    r"(?:\^\[)?\[[\d;]+m",  # A colour that lost its escape character
    r"##\[[a-z]+\]",  # GitHub Actions
    RECORD,
]
_SCRIPT_TAG = (
    r"(?:^|[\[(|:,\]-] ?|\d |(?:INFO|DEBUG|WARNING|ERROR) +|(?i:global|world)[ _])"
    r"(?:rank|Rank|RANK)[ :=_]{0,2}\d{1,7}(?: ?/ ?\d{1,7}| of \d{1,7})?"
    r'|"(?:global_)?rank": ?\d{1,7}'  # In JSON
)
# On c10d's own lines, "Rank 3" counts within a group.
_GROUP_LOCAL = (
    r"(?:\.[ch]pp:\d+\]|what\(\):|Error:|exception:).*Rank \d|\[(?:PG [^\]]*)?Rank \d+\] +(?:Watchdog|NCCL|Process)"
)


def for_polars(pattern: str) -> str:
    """Without captures and Unicode classes, which would take polars off its fastest engine."""
    return re.sub(r"\(\?P<\w+>", "(?:", pattern).replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]")


def head(text: pl.Expr) -> pl.Expr:
    """The stack of known prefixes at the start of a line."""
    platforms = "|".join(f"{form} ?" if form.endswith(":") else form for form in _PLATFORMS + _ANONYMOUS)
    return text.str.extract(for_polars(f"^(?:{platforms})*"), 0)


def script_tag(text: pl.Expr) -> pl.Expr:
    return text.str.extract(for_polars(_SCRIPT_TAG), 0)


def speaker_key(text: pl.Expr, known_head: pl.Expr) -> pl.Expr:
    """Everything on a line that tells one process from another. `speaker_of` reads it back."""
    any_tags = r"(?:\[default\d+\]:)?(?:\[rank\d+\]: ?)+|\[default\d+\]:"
    is_nccl = text.str.contains(" NCCL (?:INFO|WARN|ATTN|TRACE) ")
    nccl = text.str.extract(for_polars(r"[\w.-]+:\d+:\d+ \[\d+\] "), 0).str.replace(r":[0-9]+ .*", "")
    said = pl.when(~is_nccl & ~text.str.contains(for_polars(_GROUP_LOCAL))).then(script_tag(text))
    parts = [
        known_head.str.replace_all(for_polars("|".join([*_ANONYMOUS, _CLOCK])), ""),
        pl.when(~known_head.str.contains("]:", literal=True)).then(text.str.extract(for_polars(any_tags), 0)),
        pl.when(is_nccl).then(nccl),
        said.str.extract("[0-9]+(?:(?: ?/ ?| of )[0-9]+)?$", 0),
    ]
    return pl.concat_str([part.fill_null("") for part in parts], separator=KEY_SEPARATOR)


def unspaced(key: pl.Expr) -> pl.Expr:
    return key.str.replace_all(" ", "", literal=True)


# One alternation tries the forms in order. Its group names must differ, so each gets its form's number.
_ANY_FORM = re.compile(
    " *(?:{}) *".format("|".join(re.sub(r"(\(\?P<\w+)>", rf"\g<1>__{n}>", form) for n, form in enumerate(_PLATFORMS)))
)
_FIELDS = [(number, group.partition("__")[0]) for group, number in _ANY_FORM.groupindex.items()]
_PROGRAMS = ("python", "slurmstepd", "nvidia-")  # They sign their messages the way pdsh names a host.
_TEXT_FIELDS = {"node", "name"}


@lru_cache(maxsize=2**15)
def _fields(prefixes: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    end = 0
    while match := _ANY_FORM.match(prefixes, end):
        found = {name: text if name in _TEXT_FIELDS else int(text) for n, name in _FIELDS if (text := match[n])}
        if "rank" in found and fields.get("rank", found["rank"]) != found["rank"]:
            fields["local_rank"] = fields["rank"]  # torchrun --role rank makes the --tee prefix look like a global one.
        if not ("node" in found and str(found["node"]).startswith(_PROGRAMS)):
            fields |= found
        end = match.end()
    return fields


def speaker_of(file: str, key: str) -> Speaker:
    known, tags, nccl, said = key.rsplit(KEY_SEPARATOR, 3)
    speaker = Speaker(file, key, **_fields(known + tags))
    if nccl:
        speaker.host, _, pid = nccl.rpartition(":")
        speaker.pid = int(pid[-18:])
    if said:
        rank, *size = map(int, re.findall(r"\d+", said))
        speaker.said_rank, speaker.said_size = rank if speaker.rank is None else None, next(iter(size), None)
    return speaker
