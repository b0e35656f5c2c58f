"""The docs say what the product does."""

import re
from pathlib import Path

import pytest

from app.catalogue.manual import catalogue_page
from app.catalogue.site import load_signatures

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_catalogue_page_is_what_make_docs_writes():
    assert (ROOT / "docs" / "catalogue.md").read_text() == catalogue_page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_the_readme_lists_the_page(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()


def test_the_example_signature_loads(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "signatures.md").read_text(), re.DOTALL)
    (tmp_path / "site.toml").write_text(example)
    entries = {entry.id: entry for entry in load_signatures(tmp_path / "site.toml").entries}
    assert "lustre-evicted" in entries
    assert "feature store" in entries["rank-absent"].signs[0].why
