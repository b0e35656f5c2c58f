from dataclasses import replace
from itertools import pairwise
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.render.swimlane.axes import story_axes
from app.render.swimlane.characters import draw
from app.render.swimlane.figure import Figure
from app.render.swimlane.folding import MOST_UNFOLDED, fold, folded_rows
from app.render.swimlane.spans import spans_of
from app.report import Attempt, Lane, Moment, MomentKind
from tests.render.reports import hung_job


def lane_of(kinds, state="running", role="rank"):
    """A kind that ends in `?` is inferred."""
    moments = [Moment(kind.rstrip("?"), order, inferred=kind.endswith("?")) for order, kind in enumerate(kinds.split())]
    return Lane("rank 0", role, state, story=0, moments=moments)


def told(lane):
    return " ".join(span.kind + "?" * span.inferred for span in spans_of(lane))


@pytest.mark.parametrize(
    ("moments", "spans"),
    [
        ("first-line first-progress last-progress wait timeout exit", "startup running alive waiting alive"),
        ("first-line first-progress last-progress wait? timeout", "startup running alive? waiting?"),
        ("first-line first-progress last-progress last-line absence? exit", "startup running alive? silent?"),
        ("first-line first-progress error last-progress finish", "startup running alive"),
        ("first-line error exit absence?", "alive"),
        ("first-line error exit first-progress last-progress", "alive"),
        ("first-line error first-progress last-progress", "alive running"),
        ("first-progress slow last-progress", "running slow"),
        ("wait last-line", "waiting?"),
        ("first-line last-line", "alive"),
        ("timeout", ""),
    ],
)
def test_spans_claim_only_what_the_moments_show(moments, spans):
    assert told(lane_of(moments)) == spans


def test_a_rank_with_no_output_says_so():
    assert [span.label for span in spans_of(lane_of("", "no-output"))] == ["no output"]


@pytest.mark.parametrize("size", [3, 16, 17, 4096])
def test_equal_ranks_fold_at_any_size(size):
    rows = fold(hung_job(size, culprit=2).attempts[0])
    assert [row.heading for row in rows] == ["rank 2", f"{size - 1:,} ranks waiting"]


def test_a_fold_opens_to_hosts_and_then_to_ranks():
    hosts = fold(hung_job(64).attempts[0])[1].children
    assert [row.whereabouts for row in hosts[3:5]] == ["24–31 · gpu-0003", "32–36, 38, 39 · gpu-0004"]
    assert [row.sample.rank for row in hosts[4].children] == [32, 33, 34, 35, 36, 38, 39]


@pytest.mark.parametrize("stories", [1, 40, 1000])
def test_every_rank_can_be_reached_and_no_step_shows_too_many(stories):
    attempt = hung_job(1000).attempts[0]
    attempt.lanes = [replace(lane, story=lane.rank % stories) for lane in attempt.lanes]
    top = fold(attempt)
    levels = [top, *(row.children for row in folded_rows(top, lambda _: True))]
    assert max(map(len, levels)) <= MOST_UNFOLDED
    assert sorted(row.sample.rank for level in levels for row in level if len(row.lanes) == 1) == list(range(1000))


def test_the_way_to_a_rank_holds_only_the_rows_above_it():
    way = Figure(hung_job(4096).attempts[0]).way_to_rank(3000)
    keys = list(way)
    assert all(inner.startswith(f"{outer}.") for outer, inner in pairwise(keys))
    assert 3000 in [row["rank"] for row in way[keys[-1]]]


@pytest.mark.parametrize("training", [5, 3600, 30 * 86_400])
def test_long_training_does_not_squeeze_the_failure(training):
    attempt = hung_job(4, culprit=2, training=training).attempts[0]
    *_, wait, timeout, exit = story_axes(attempt, attempt.lanes)[0].places(attempt.lanes[1].moments)
    assert timeout - wait > 0.25
    assert exit - timeout > 0.01


def test_each_piece_of_a_bent_axis_is_captioned_with_its_length():
    time = Figure(hung_job(4, culprit=2).attempts[0]).outline(unfolded=False)["axes"][0]
    assert [stretch["label"] for stretch in time["stretches"]] == [
        "60 seconds",
        "8.0 hours",
        "10 minutes",
        "29 seconds",
    ]


def test_only_the_axes_that_the_logs_support_are_offered():
    def names(attempt):
        return [axis.name for axis in Figure(attempt).axes]

    assert names(hung_job(4, culprit=2).attempts[0]) == ["time", "order", "collective"]
    assert names(Attempt(number=0, cause="", summary="", timed=False, lanes=[lane_of("first-line")])) == ["order"]


moments = st.builds(
    Moment,
    kind=st.sampled_from(get_args(MomentKind)),
    order=st.integers(0, 10**9),
    time=st.none() | st.integers(0, 2 * 10**12).map(lambda ms: ms / 1000),
    collective=st.none() | st.integers(-1, 10**7),
)


@given(st.lists(st.lists(moments, max_size=6), max_size=4), st.none() | moments, st.booleans())
def test_any_moments_are_placed_in_order_inside_the_picture(stories, stall, timed):
    lanes = [Lane("rank", "rank", "running", story, moments=moments) for story, moments in enumerate(stories)]
    attempt = Attempt(number=0, cause="", summary="", timed=timed, stall=stall, lanes=lanes)
    for row in Figure(attempt).outline(unfolded=True)["rows"]:
        for places in (places for bar in row["bars"] for places in bar["places"].values()):
            assert [0, *places, 1] == sorted([0, *places, 1])
    assert bool(draw(attempt, 80)) == any(stories)
