from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.render.markdown import as_markdown
from tests.render.reports import HOSTILE, hostile_job, hung_job

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`\\*_[]()<>#!|~&@-+=. \n\t", "```", "1.", "<b>", "](", "http://a", "word", "\x1b[0m", "\r"]


def markup(markdown):
    """Every element but for text and code."""
    tokens = [token for block in PARSER.parse(markdown) for token in block.children or [block]]
    return [token.type for token in tokens if token.type not in ("text", "code_inline", "inline")]


def test_it_holds_the_verdict_the_link_the_lanes_and_the_evidence():
    markdown = as_markdown(hung_job(), "https://ranklane.test/d/abc")
    assert markdown.startswith("## Rank 37 never reached all_reduce #3297\n")
    assert "(https://ranklane.test/d/abc)" in markdown
    command, lanes, evidence = (token.content for token in PARSER.parse(markdown) if token.type == "fence")
    assert "ranks 0–36, 38–63" in lanes
    assert "SeqNum=3297" in evidence
    assert command == "ranklane run -- torchrun\n"


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
@example(HOSTILE)
def test_log_text_adds_no_markup(text):
    assert markup(as_markdown(hostile_job(f"{text}x"))) == markup(as_markdown(hostile_job("plain")))


def test_mentions_and_addresses_become_code_so_that_a_forge_leaves_them_alone():
    assert as_markdown(hostile_job("ask @all at https://a.test")).startswith("## ask `@all` at `https://a.test`\n")
