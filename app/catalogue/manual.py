"""The catalogue as a page of the docs. `make docs` runs this."""

from itertools import groupby

from app.catalogue import ENTRIES
from app.wording import sentence


def catalogue_page() -> str:
    blocks = [
        "# Catalogue",
        "The failures that ranklane knows, each with the id that reports give and its usual `action`. This page is "
        "written by `make docs` from the entries in `app/catalogue/`.",
    ]
    for family, entries in groupby(ENTRIES, lambda entry: entry.family):
        blocks.append(f"## {sentence(family)}")
        for entry in entries:
            blocks += [f"### `{entry.id}`", f"**{entry.title}.** Action: `{entry.action}`.", entry.doc]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(catalogue_page(), end="")
