"""Exporting a job's logs, pasting them, wrapping them or putting a project beside them changes no verdict."""

import random

import pytest

from tests.analysis.test_invariance import NAMES, is_log, original
from tests.support.disguises import EXPORTS, POSTS, PROJECT, timed, wrapped
from tests.support.jobs import sample_files, verdict_of


def each_log(name, change):
    return {file: change(data.decode()) if is_log(file, data) else data for file, data in sample_files(name).items()}


@pytest.mark.parametrize("name", NAMES)
def test_exporting(name):
    whole = "".join(data.decode() for file, data in sample_files(name).items() if is_log(file, data))
    for store in random.Random(name).sample(sorted(EXPORTS), 2):
        files = each_log(name, lambda log, store=store: EXPORTS[store](list(timed(log, "pod-x", whole))))
        assert verdict_of(files) == original(name), store


@pytest.mark.parametrize("name", [name for name in NAMES if len(sample_files(name)) == 1])
def test_pasting(name):
    for form in random.Random(name).sample(sorted(POSTS), 2):
        assert verdict_of(each_log(name, POSTS[form])) == original(name), form


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("at_spaces", [False, True])
def test_wrapping(name, at_spaces):
    width = random.Random(name).randrange(60, 220)
    assert verdict_of(each_log(name, lambda log: wrapped(log, width, at_spaces))) == original(name), width


@pytest.mark.parametrize("name", NAMES)
def test_a_project_beside_it_and_a_shorter_copy(name):
    files = sample_files(name)
    shorter = [(file, data[: len(data) * 2 // 3]) for file, data in files.items() if is_log(file, data)]
    assert verdict_of([*shorter, *files.items(), *PROJECT.items()]) == original(name)
