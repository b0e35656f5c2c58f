"""Every sample gets its labelled diagnosis, and every entry has a sample and a near miss."""

import json

import pytest

from app.catalogue import ENTRIES
from app.diagnosis import diagnose_paths
from app.resources import SAMPLES
from tests.simulator.case import Expectation

EXPECTED = {path.parent.name: Expectation.read(path) for path in sorted(SAMPLES.glob("*/expect.json"))}
IDS = [entry.id for entry in ENTRIES]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_sample_is_diagnosed_as_labelled(name):
    report = diagnose_paths([SAMPLES / name / "logs"])
    assert not EXPECTED[name].misses(report), EXPECTED[name].why


@pytest.mark.parametrize("entry", IDS)
def test_the_entry_has_a_sample(entry):
    assert any(expected.cause == [entry] or entry in expected.findings for expected in EXPECTED.values())


@pytest.mark.parametrize("entry", IDS)
def test_the_entry_has_a_near_miss(entry):
    assert any(entry in expected.not_findings + expected.not_notes for expected in EXPECTED.values())


def test_labels_name_only_known_entries():
    named = {
        entry
        for expected in EXPECTED.values()
        for entry in expected.cause + expected.findings + expected.not_findings + expected.not_notes
    }
    assert named <= set(IDS)


def test_every_sample_has_a_title_and_an_origin():
    for folder in filter(lambda path: path.is_dir(), SAMPLES.iterdir()):
        label = json.loads((folder / "expect.json").read_text())
        assert label["title"], folder.name
        assert label["origin"] in ("lab", "simulated", "field"), folder.name
