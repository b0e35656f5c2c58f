"""How every command gives up: one line on standard error, and exit status 2."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer
from pydantic import ValidationError

from parsers.sources import InputError


def fail(reason: str) -> NoReturn:
    typer.echo(f"ranklane: {' '.join(reason.split())}", err=True)
    raise typer.Exit(2)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Covers unreadable input and mistaken settings."""
    try:
        yield
    except InputError as error:
        fail(str(error))
    except ValidationError as error:
        if not error.title.endswith("Settings"):
            raise
        first = error.errors()[0]
        fail(f"RANKLANE_{str(first['loc'][0]).upper()}: {first['msg']}" if first["loc"] else first["msg"])


@contextmanager
def any_error_in_one_line() -> Iterator[None]:
    """A traceback would exit with 1, which `--exit-code` gives for a job that failed."""
    try:
        yield
    except (InputError, ValidationError):
        raise
    except MemoryError:
        fail("there is not enough memory for these logs")
    except OSError as error:
        fail(f"{error.strerror or error} (archives and exports need room in TMPDIR)")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fail(f"a bug in ranklane, worth reporting: {type(error).__name__} in {place.name}, line {place.lineno}")
