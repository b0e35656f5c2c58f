"""Every pattern proves itself on its own examples."""

import polars as pl
import pytest

from parsers.lines import Line, Speaker
from parsers.producers import all_patterns
from parsers.scan.anchors import anchors_of

EXAMPLES = [(pattern, text) for pattern in all_patterns() for text in pattern.examples]
NEAR_MISSES = [(pattern, text) for pattern in all_patterns() for text in pattern.near_misses]


def name(value):
    return value[:40] if isinstance(value, str) else value.anchors[0]


def read(pattern, text):
    return pattern.read(Line(Speaker("job.log"), 1, 0, text.rstrip()))


def anchored(text):
    data = text.encode() + b"\n"
    anchors = anchors_of(all_patterns())
    hits = anchors.hits(data, pl.Series([len(data)], dtype=pl.UInt32))
    return [anchors.patterns[index] for index in hits.patterns.unique()]


def test_every_pattern_has_an_example():
    assert [pattern.regex for pattern in all_patterns() if not pattern.examples] == []


@pytest.mark.parametrize(("pattern", "text"), EXAMPLES, ids=name)
def test_example_is_found_and_gives_its_values(pattern, text):
    assert pattern in anchored(text)
    expected = pattern.examples[text]
    assert expected in [
        {name: getattr(fact, name, fact.details.get(name)) for name in expected} for fact in read(pattern, text)
    ]


@pytest.mark.parametrize(("pattern", "text"), NEAR_MISSES, ids=name)
def test_near_miss_is_no_fact(pattern, text):
    assert read(pattern, text) == []
