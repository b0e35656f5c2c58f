"""A site's own signatures."""

import pytest

from app.catalogue.site import load_signatures
from parsers.sources import InputError
from tests.support.hangs import absent, said
from tests.support.jobs import lines, report_of, steps, traceback

LUSTRE = """
[[signature]]
id = "lustre-evicted"
pattern = '^LustreError: .* evicted'
summary = "The Lustre client was evicted"
advice = "Tell the storage team."
action = "retry"
"""


@pytest.fixture
def signatures(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return tmp_path / "site.toml"

    return write


def test_a_signature_outranks_the_errors_that_follow_it(signatures):
    log = lines(steps(prefix="0: "), "3: LustreError: client was evicted", traceback("KeyError: 1", rank=1))
    report = report_of(log, signatures=signatures(LUSTRE))
    assert (report.verdict.cause, report.verdict.action, report.verdict.culprit_ranks) == (
        "lustre-evicted",
        "retry",
        [3],
    )
    assert (report.verdict.summary, report.findings[0].remedies) == (
        "The Lustre client was evicted",
        ["Tell the storage team."],
    )


def test_one_that_the_job_outlived_is_no_cause_and_a_note_is_always_shown(signatures):
    log = lines("LustreError: client was evicted", steps(), "Training finished")
    assert [finding.id for finding in report_of(log, signatures=signatures(LUSTRE)).findings] == ["healthy"]
    noted = report_of(log, signatures=signatures(LUSTRE + 'role = "note"'))
    assert [(finding.id, finding.role) for finding in noted.findings][1:] == [("lustre-evicted", "note")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            LUSTRE + LUSTRE.replace("^Lustre", "(Lustre"),
            "line 9: signature 2, pattern: not a usable regular expression",
        ),
        (LUSTRE + LUSTRE, "line 9: signature 2, id: lustre-evicted is used twice"),
        (LUSTRE.replace("summary", "sumary"), "line 2: signature 1, summary"),
        (LUSTRE.replace("lustre-evicted", "cuda-oom"), "built-in"),
        (LUSTRE.replace("^LustreError: .* evicted", "x*"), "pattern"),
        (LUSTRE.replace('"retry"', "retry"), "line 7"),
        ("[[signatures]]", "not signatures"),
    ],
)
def test_a_mistake_is_reported_with_its_place(signatures, text, message):
    with pytest.raises(InputError, match=f"site.toml.*{message}"):
        load_signatures(signatures(text))


SIGN = """
[[sign]]
cause = "rank-absent"
line = 'asking (?P<server>\\S+) for features'
why = "{Who} {was} waiting for `{server}`"
fix = "Use the replica."
command = "ping {server}"
phase = "loading"
"""


def test_a_sites_sign_comes_before_the_catalogues(signatures):
    report = report_of(absent(said(2, "loading data: asking fs1;id for features")), signatures=signatures(SIGN))
    assert (report.verdict.why, report.verdict.phase) == ("Rank 2 was waiting for `fs1;id`.", "loading")
    assert report.findings[0].remedies == ["Use the replica. `ping 'fs1;id'`"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rank-absent", "rank-abroad", "line 2: sign 1, cause: rank-abroad is no cause"),
        ("(?P<server>", "((", "sign 1, line: not a usable regular expression"),
        ("line =", "# line =", "sign 1: give at least one of"),
        ("loading", "resting", "sign 1, phase"),
    ],
)
def test_a_mistake_in_a_sign_is_named(signatures, old, new, message):
    with pytest.raises(InputError, match=message):
        load_signatures(signatures(SIGN.replace(old, new)))
