// Rows of geometry (app/render/swimlane/figure.py) as Plotly traces and layout.
import { RowCaptions, captionNote, guides } from "./captions.js";
import { BAR_STYLES, MARK_STYLES } from "./styles.js";
import { ticksOf } from "./ticks.js";
import { arrowShapes, barTrace, chartTraces, doubtTrace, markTrace } from "./traces.js";

export const WHOLE_RANGE = [-0.012, 1];

const MARK_PIXELS = 12;
const LEAST_BAR_PIXELS = 3;
const CHECKPOINT_LIFT = 15;
const MARK_ORDER = Object.keys(MARK_STYLES);
const TONES = { culprit: "bad", suspect: "warn" };

/** Marks that would touch become one, which has the words of both. */
function marksOf(row, { axis, range, perPixel }) {
  const marks = [];
  const placed = row.marks.map((mark) => ({ ...mark, x: mark.places[axis.name] }));
  const rank = ({ kind, telling }) => (telling ? -1 : MARK_ORDER.indexOf(kind));
  for (const mark of placed.filter(({ x }) => x >= range[0] && x <= range[1]).sort((a, b) => rank(a) - rank(b))) {
    const touches = ({ x, kind }) =>
      Math.abs(x - mark.x) < MARK_PIXELS * perPixel && (kind === "checkpoint") === (mark.kind === "checkpoint");
    const [host, extra] = [marks.find(touches), mark.words.at(-1)];
    if (!host) marks.push(mark);
    else if (!host.words.length) host.words = mark.words;
    else if (extra && !host.words[0].includes(extra)) host.words = [`${host.words[0]} · ${extra}`, ...host.words];
  }
  return marks;
}

function barsOf(row, { axis, range, perPixel }) {
  const bars = row.bars.filter(({ places }) => axis.name in places);
  if (row.bars.length && !bars.length)
    return [{ kind: "unknown", words: ["no collective number in its lines"], from: 0, to: 1 }];
  return bars
    .map((bar) => {
      const [from, to] = bar.places[axis.name];
      const { slim, always } = BAR_STYLES[bar.kind];
      const least = bar.telling ? LEAST_BAR_PIXELS * perPixel : 0;
      const height = row.role === "job" && !always ? 0 : slim;
      return {
        ...bar,
        slim: height,
        from: Math.max(from, range[0]),
        to: Math.min(Math.max(to, from + least), range[1]),
      };
    })
    .filter(({ from, to }) => to > from);
}

function captionsOf(row, bars, marks, view) {
  const [captions, tone] = [new RowCaptions(bars, marks, view), TONES[row.role] ?? "ink"];
  const items = [...marks, ...bars.filter(({ slim }) => !slim)].sort((a, b) => !a.telling - !b.telling);
  for (const item of items.filter(({ words }) => words.length)) {
    if (item.kind === "checkpoint") continue;
    if ("x" in item) captions.ofMark(item, tone);
    else captions.ofBar(item, tone);
  }
  const saved = marks.findLast(({ kind, words }) => kind === "checkpoint" && words.length);
  if (saved && view.sizes.gutter) captions.ofPlace(saved.x, saved.words, "good", CHECKPOINT_LIFT + 2);
  for (const { places, text } of row.notes ?? []) {
    const end = Math.max(...row.lines.flatMap((line) => line.places[view.axis.name]));
    if (end <= view.range[1]) captions.ofPlace(Math.max(end, places[view.axis.name]), [text], "bad");
  }
  return captions.captions;
}

function layoutOf(rows, captions, arrows, view) {
  const { axis, range, colour, sizes, pixels, font } = view;
  const ticks = ticksOf(axis, range, pixels);
  const { shapes, annotations } = guides(view, ticks);
  const head = rows.filter(({ role }) => role === "job" || role === "chart").length;
  const rule = { type: "line", xref: "paper", x0: 0, x1: 1, y0: head, y1: head, layer: "below" };
  return {
    shapes: [...shapes, ...arrows, ...(head ? [{ ...rule, line: { color: colour("rule"), width: 1 } }] : [])],
    annotations: [...annotations, ...captions.map((caption) => captionNote(caption, view))],
    width: sizes.width,
    height: rows.length * sizes.row + sizes.top + sizes.bottom,
    margin: { l: sizes.gutter, r: 0, t: sizes.top, b: sizes.bottom },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: font, size: 11.5, color: colour("faint") },
    showlegend: false,
    barmode: "overlay",
    hovermode: "closest",
    hoverdistance: 8,
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: {
      range: [...range],
      tickvals: ticks.map(({ x }) => x),
      showticklabels: false,
      gridcolor: colour("well"),
      zeroline: false,
    },
    yaxis: { range: [rows.length, 0], fixedrange: true, showticklabels: false, zeroline: false, showgrid: false },
  };
}

/** `look` has the theme's `colour(name)`, its `font`, the `sizes` of the stage in pixels, and the room `left` for earlier attempts. */
export function figureOf(rows, axis, range, look) {
  const { sizes } = look;
  const pixels = Math.max(sizes.width - sizes.gutter, 1); // A collapsed frame has no width.
  const view = { ...look, axis, range, pixels, perPixel: (range[1] - range[0]) / pixels };
  // With no gutter, a lane's label sits above its bar.
  const middle = sizes.gutter ? 0.5 : 1 - (sizes.bar / 2 + 5) / sizes.row;
  const [bars, marks, captions, charts] = [[], [], [], []];
  for (const [index, row] of rows.entries()) {
    const onRow = (item) => ({ ...item, row, y: index + middle });
    const [ownBars, ownMarks] = row.role === "chart" ? [[], []] : [barsOf(row, view), marksOf(row, view)];
    if (row.role === "chart") charts.push(...chartTraces(onRow({}), view));
    bars.push(...ownBars.map(onRow));
    marks.push(
      ...ownMarks.map(onRow).map((mark) => ({ ...mark, lift: mark.kind === "checkpoint" ? CHECKPOINT_LIFT : 0 })),
    );
    captions.push(...captionsOf(row, ownBars, ownMarks, view).map(onRow));
  }
  const groups = Object.values(Object.groupBy(bars, (bar) => [bar.kind, bar.tint, bar.inferred, bar.slim].join()));
  return {
    data: [...groups.map((group) => barTrace(group, view)), ...charts, doubtTrace(marks, view), markTrace(marks, view)],
    layout: layoutOf(rows, captions, arrowShapes(bars, marks, view), view),
    config: {
      displayModeBar: false,
      showSendToCloud: false,
      doubleClick: false,
      showTips: false,
      showAxisDragHandles: false,
    },
  };
}
