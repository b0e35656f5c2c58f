"""Remembers which prefixes stand for which rank, so that the log viewer can tell for any line."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from app.job.index import group_by
from app.job.run import Run
from parsers import prefixes
from parsers.escapes import ESCAPES

_TEXT_COMPARED = 1000


@dataclass(frozen=True)
class Attribution:
    """All are by file. A line that no prefix gives to a rank goes by its text, or else by its number."""

    speakers: dict[str, dict[str, int]]
    texts: dict[str, dict[str, int]]
    numbers: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "Attribution":
        found = cls({}, {})
        for run in runs:
            speakers = {s: process for s, process in run.processes.speakers.items() if not s.is_learnt}
            for speaker, process in speakers.items():
                if process.rank is not None:
                    found.speakers.setdefault(speaker.file, {})[speaker.key] = process.rank
            for twin in filter(None, (worker.twin for worker in run.workers)):
                for file in twin.extents:
                    found.speakers.setdefault(file, {}).update(dict.fromkeys(twin.keys, twin.task))
            adopted = [
                (line, owner.rank) for line, owner in run.processes.owners.items() if line.speaker not in speakers
            ]
            for alike in group_by(adopted, lambda pair: (pair[0].file, pair[0].text[:_TEXT_COMPARED])):
                line, rank = alike[0]
                if is_telling := rank is not None and all(other == rank for _, other in alike):
                    found.texts.setdefault(line.file, {})[line.text[:_TEXT_COMPARED]] = rank or 0
                # A library's message may have been put together from several lines.
                for each, own in alike if line.kind != "script" or not is_telling else ():
                    if own is not None and each.number:
                        found.numbers.setdefault(each.file, {})[str(each.number)] = own
        return found

    @classmethod
    def from_json(cls, text: str) -> "Attribution":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(vars(self))

    def ranks(self, file: str, lines: pl.Series, numbers: pl.Series) -> pl.Series:
        """The global rank of each line, or null."""
        text = pl.col("text")
        frame = lines.to_frame("text").select(text.str.replace_all(ESCAPES, ""), number=numbers.cast(pl.String))
        speakers = {key.replace(" ", ""): rank for key, rank in self.speakers.get(file, {}).items()}
        by_prefix = _looked_up(prefixes.unspaced(prefixes.speaker_key(text, pl.col("head"))), speakers)
        by_text = _looked_up(text.str.strip_chars_end().str.head(_TEXT_COMPARED), self.texts.get(file, {}))
        ranks = pl.coalesce(by_prefix, by_text, _looked_up(pl.col("number"), self.numbers.get(file, {})))
        return frame.with_columns(head=prefixes.head(text)).select(ranks).to_series()


def _looked_up(key: pl.Expr, ranks: dict[str, int]) -> pl.Expr:
    return key.replace_strict(list(ranks), list(ranks.values()), default=None, return_dtype=pl.Int64)
