"""The Jinja2 environment of the served pages and of the offline file."""

import gzip
import json
import re
import shlex
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from app import wording
from app.render import changes, overview, phrases
from app.render.quoting import code_pieces, excerpt, gist, highlighted_pieces, printable_lines
from app.resources import TEMPLATES


def prose(text: str) -> Markup:
    return Markup().join(Markup("<code>{}</code>").format(x) if is_code else x for x, is_code in code_pieces(text))


def plain(text: str) -> str:
    """Prose for a place that takes no markup, such as a title."""
    return "".join(piece for piece, _ in code_pieces(text))


def marked(text: str, highlights: list[tuple[int, int]]) -> Markup:
    pieces = (("\n".join(printable_lines(piece)), hit) for piece, hit in highlighted_pieces(text, highlights))
    return Markup().join(Markup("<mark>{}</mark>").format(piece) if hit else piece for piece, hit in pieces)


def found(text: str, search: str) -> Markup:
    matches = re.finditer(re.escape(search), text, re.IGNORECASE | re.ASCII) if search else ()
    return marked(text, [match.span() for match in matches])


def verbatim(text: str) -> Markup:
    """For a form's field, which must give back what was sent, tabs and colour codes included."""
    return escape(text)


def shell_word(text: str) -> str:
    return shlex.quote(text)


def packed(data: object) -> str:
    return b64encode(gzip.compress(json.dumps(data).encode(), compresslevel=3, mtime=0)).decode()


def plotly_script() -> Path:
    """Found without importing plotly, which takes longer than a small analysis."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def _shown(value: object) -> object:
    """Jinja2 applies this to every value that it prints, so no template can forget it."""
    return "\n".join(printable_lines(value)) if type(value) is str else value


@cache
def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: list[Callable[..., Any]] = [prose, plain, gist, marked, found, verbatim, shell_word, packed]
    filters += [wording.counted, wording.sentence, wording.shortened, wording.name_ranks]
    filters += [overview.standing, phrases.file_size]
    templates.filters |= {function.__name__: function for function in filters}
    templates.globals |= {"phrases": phrases, "overview": overview, "changes": changes, "excerpt": excerpt}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
