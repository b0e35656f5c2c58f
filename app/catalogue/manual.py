"""The catalogue as a page of the docs. `make docs` runs this."""

from itertools import groupby

from app.catalogue import ENTRIES
from app.catalogue.entry import Entry
from app.catalogue.signs import filled
from app.wording import listed, sentence

_OF_ANY_JOB = {"who": "that rank", "host": "its host", "inner": "that call", "at": ""}


def signs_of(entry: Entry) -> list[tuple[str, str]]:
    """What each shows as, and its fix."""
    return list({s.shows: filled(s.fix.text, _OF_ANY_JOB) for s in entry.signs if s.shows and s.fix}.items())


def catalogue_page() -> str:
    blocks = [
        "# Catalogue",
        "The failures that ranklane knows, each with the id that reports give and its usual `action`. This page is "
        "written by `make docs` from the entries in `app/catalogue/`.",
    ]
    listed_under: dict[tuple[str, str], str] = {}
    for family, entries in groupby(ENTRIES, lambda entry: entry.family):
        blocks.append(f"## {sentence(family)}")
        for entry in entries:
            blocks += [f"### `{entry.id}`", f"**{entry.title}.** Action: `{entry.action}`.", entry.doc]
            homes = {sign: listed_under.setdefault(sign, entry.id) for sign in signs_of(entry)}
            if own := [sign for sign, home in homes.items() if home == entry.id]:
                rows = [("sign", "first remedy"), ("---", "---"), *own]
                blocks.append("\n".join(f"| {shows} | {remedy} |" for shows, remedy in rows))
            if others := sorted({f"`{home}`" for home in homes.values() if home != entry.id}):
                blocks.append(f"It shares signs with {listed(others)}.")
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(catalogue_page(), end="")
