"""Each part imports only what lies beneath it, and the analysis reads no wording."""

import ast

import pytest

from tests.support.server import ROOT

TERMS = {"parsers.facts", "parsers.frames", "parsers.lines"}
PATTERNS = TERMS | {"parsers.pattern", "parsers.stamps"}
READING = {"parsers.sources", "parsers.secrets", "parsers.escapes", "parsers.prefixes", "parsers.threads"}
ANALYSIS = TERMS | {"app.job", "app.analysis", "app.wording"}
CATALOGUE = ANALYSIS | {"app.catalogue", "app.report", "parsers.pattern", "parsers.sources", "parsers.scan"}
MAY_IMPORT = {
    "parsers/facts.py": TERMS,
    "parsers/pattern.py": PATTERNS,
    "parsers/sources": {"parsers.sources", "parsers.threads"},
    "parsers/secrets": {"parsers.secrets", "parsers.escapes", "parsers.hyperscan_cache"},
    "parsers/scan": PATTERNS | READING | {"parsers.scan", "parsers.hyperscan_cache"},
    "parsers/producers": PATTERNS | {"parsers.producers"},
    "parsers/learning": TERMS | {"parsers.learning"},
    "app/job": TERMS | {"app.job"},
    "app/analysis": ANALYSIS,
    "app/catalogue": CATALOGUE,
    "app/changes": {"app.changes", "app.report", "app.wording"},
    "app/diagnosis": CATALOGUE | READING | {"app.changes", "app.diagnosis", "app.settings", "parsers.parse"},
    "app/render": {"app.render", "app.report", "app.resources", "app.wording", "parsers.escapes"},
}


def nodes(place):
    files = [ROOT / place] if place.endswith(".py") else list((ROOT / place).rglob("*.py"))
    assert files
    return [node for file in files for node in ast.walk(ast.parse(file.read_text()))]


def imports(place):
    for node in nodes(place):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("place", MAY_IMPORT)
def test_a_part_imports_only_what_it_may(place):
    own = {".".join(name.split(".")[:2]) for name in imports(place) if name.startswith(("app.", "parsers."))}
    assert own <= MAY_IMPORT[place]


def test_the_analysis_reads_no_text():
    assert not any(name.partition(".")[0] == "re" for name in imports("app/analysis"))
    used = {node.attr for node in nodes("app/analysis") if isinstance(node, ast.Attribute)}
    assert used.isdisjoint({"text", "body", "quote", "details", "message"})
