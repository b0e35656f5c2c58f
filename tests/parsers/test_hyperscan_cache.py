import os

import hyperscan
import pytest

from parsers.hyperscan_cache import database_of


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "ranklane/hyperscan"


def found(word, text=b"one two"):
    database, ends = database_of([word], [0], [0]), []
    database.scan(text, lambda _, __, end, *___: ends.append(end), scratch=hyperscan.Scratch(database))
    return ends


def swapped(cache):
    """The file for `one` is given what was compiled for `two`."""
    found(b"one")
    [first] = cache.iterdir()
    found(b"two")
    [second] = set(cache.iterdir()) - {first}
    first.write_bytes(second.read_bytes())


def test_it_is_compiled_once(cache):
    swapped(cache)
    assert found(b"one") == [7]


def test_another_users_file_is_not_trusted(cache, monkeypatch):
    swapped(cache)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert found(b"one") == [3]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:90] + data[:89:-1]])
def test_a_damaged_file_is_replaced(cache, damage):
    found(b"one")
    [file] = cache.iterdir()
    damaged = damage(file.read_bytes())
    file.write_bytes(damaged)
    assert found(b"one") == [3]
    assert file.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.parent.write_text("a file")
    assert found(b"one") == found(b"one") == [3]
