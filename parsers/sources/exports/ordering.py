"""Sorts an export's entries by source and time. They may not fit in memory, so it is a sample sort on disk."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile

import polars as pl

from parsers.sources.intake import Intake
from parsers.threads import mapped

BUCKET_BYTES = 16 * 1024**2
_SAMPLES_PER_BUCKET = 64
_KEY_BYTES = 64  # What an entry takes beside its text.
_SOURCE, _TIME, _TEXT = pl.col("source"), pl.col("time"), pl.col("text")


class _Shelf:
    """Frames in a temporary file, each in a numbered bucket."""

    def __init__(self) -> None:
        self.file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def put(self, bucket: int, frame: pl.DataFrame) -> None:
        start = self.file.tell()
        frame.write_ipc(self.file)
        self._extents[bucket].append((start, self.file.tell() - start))

    def buckets(self) -> Iterator[pl.DataFrame]:
        for bucket in sorted(self._extents):
            yield pl.concat(self._read(*extent) for extent in self._extents[bucket])

    def _read(self, start: int, size: int) -> pl.DataFrame:
        self.file.seek(start)
        return pl.read_ipc(self.file.read(size))


class Sorter:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._unsorted, self._sorted = _Shelf(), _Shelf()
        self._samples: list[pl.DataFrame] = []  # The keys at even steps through the bytes.
        self._sources: dict[str, int] = {}
        self._last_times: dict[int, int] = {}
        self._count = self._bytes = self._trend = 0
        self._has_plain_lines = False

    def add(self, entries: pl.DataFrame) -> None:
        entries = entries.with_columns(number=pl.int_range(self._count + 1, self._count + entries.height + 1))
        self._count += entries.height
        entries = entries.filter(_SOURCE.is_not_null() | (_TEXT != ""))
        if entries.is_empty():
            return
        self._has_plain_lines |= entries["source"].has_nulls()
        entries = self._timed(entries.with_columns(self._numbered(entries["source"].fill_null(""))))
        entries = entries.select("source", "time", "number", text=self._lines(entries))
        ends = (entries["text"].str.len_bytes().cast(pl.Int64) + _KEY_BYTES).cum_sum() + self._bytes
        steps = ends * _SAMPLES_PER_BUCKET // BUCKET_BYTES
        is_sampled = steps != steps.shift(fill_value=self._bytes * _SAMPLES_PER_BUCKET // BUCKET_BYTES)
        self._samples.append(entries.drop("text").filter(is_sampled))
        self._unsorted.put(self._bytes // BUCKET_BYTES, entries)
        self._bytes = ends[-1]

    def logs(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Each source's name and text."""
        for source, stretches in groupby(self._stretches() if self._samples else (), itemgetter(0)):
            yield source, map(itemgetter(1), stretches)

    def close(self) -> None:
        self._unsorted.file.close()
        self._sorted.file.close()

    def _numbered(self, sources: pl.Series) -> pl.Series:
        names = sources.unique().to_list()
        for name in (name for name in names if name not in self._sources):
            if self._sources:
                self._intake.count_file()
            self._sources[name] = len(self._sources)
        return sources.replace_strict(names, [self._sources[name] for name in names], return_dtype=pl.UInt32)

    def _timed(self, entries: pl.DataFrame) -> pl.DataFrame:
        """A record without a time has that of the one before it."""
        sources = entries.drop_nulls("time").group_by("source").agg(_TIME.last(), trend=_TIME.diff().sign().sum())
        if entries["time"].has_nulls():
            earlier = {source: self._last_times.get(source, 0) for source in entries["source"].unique()}
            entries = entries.with_columns(
                _TIME.forward_fill().over("source").fill_null(_SOURCE.replace_strict(earlier, return_dtype=pl.Int64))
            )
        self._trend += int(sources["trend"].sum())
        self._last_times |= dict(sources.select("source", "time").iter_rows())
        return entries

    def _lines(self, entries: pl.DataFrame) -> pl.Series:
        parts = entries.select(
            prefix=pl.format("[record {}] {}", "number", (pl.col("stamp") + " ").fill_null("")), text=_TEXT
        )
        if parts["text"].str.contains_any(["\n", "\x00"]).any():
            breaks = _TEXT.str.count_matches("\n", literal=True).cast(pl.Int64)
            self._intake.count_bytes(parts.select((breaks * pl.col("prefix").str.len_bytes()).sum()).item())
            lines = _TEXT.str.replace_all("\x00", "", literal=True).str.split("\n")
            parts = parts.with_columns(lines.list.join("\n" + pl.col("prefix")))
        return parts.select(pl.concat_str("prefix", "text", pl.lit("\n"))).to_series()

    def _stretches(self) -> Iterator[tuple[str, bytes]]:
        key, names = self._key(), list(self._sources)
        keys = pl.concat(self._samples).select(key).to_series().sort()
        splitters = keys[_SAMPLES_PER_BUCKET::_SAMPLES_PER_BUCKET]

        def dealt(entries: pl.DataFrame) -> dict[tuple[int, ...], pl.DataFrame]:
            entries = entries.select("source", "text", key=key)
            buckets = splitters.search_sorted(entries["key"])
            return entries.with_columns(bucket=buckets).partition_by("bucket", as_dict=True, include_key=False)

        for parts in mapped(dealt, self._unsorted.buckets()):
            for (bucket,), entries in parts.items():
                self._sorted.put(bucket, entries)
        self._unsorted.file.close()
        for entries in self._sorted.buckets():
            texts = entries.sort("key").group_by(_SOURCE.rle_id().alias("stretch"), maintain_order=True)
            for _, source, text in texts.agg(_SOURCE.first(), _TEXT.str.join("").cast(pl.Binary)).iter_rows():
                yield "" if self._has_plain_lines else names[source], text

    def _key(self) -> pl.Expr:
        """Plain lines have neither a source nor a time, so a file with any is a log as it stands.

        Records of one instant, such as a traceback's, run in the direction of the rest.
        """
        number = pl.col("number").cast(pl.Int128)
        if self._has_plain_lines:
            return number
        places = pl.Series(list(self._sources)).rank("ordinal").cast(pl.Int128)
        instant = pl.lit(places).gather(_SOURCE) * pl.lit(2**64, pl.Int128) + _TIME.cast(pl.Int128)
        return instant * 2**40 + number * (-1 if self._trend < 0 else 1)
