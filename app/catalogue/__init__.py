"""The known failures. Each is one file in its family's folder, whose docstring is its page in the catalogue."""

import hashlib
import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import get_args

import parsers
from app.catalogue.entry import Entry, Family


def _discover() -> list[Entry]:
    families = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    packages = (importlib.import_module(f"{__name__}.{family}") for family in families)
    names = (
        module.name for package in packages for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    found = [
        value for name in names for value in vars(importlib.import_module(name)).values() if isinstance(value, Entry)
    ]
    return sorted(found, key=lambda entry: (get_args(Family).index(entry.family), entry.id))


ENTRIES = _discover()


@cache
def catalogue_version() -> str:
    """Changes whenever the code that reads and judges logs does, so that an old report can be told from a new one."""
    app = Path(__file__).parent.parent
    folders = [Path(parsers.__file__).parent, *(app / name for name in ("job", "analysis", "catalogue", "diagnosis"))]
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
