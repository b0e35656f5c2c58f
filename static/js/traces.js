// Bars, marks, charts and arrows as Plotly draws them. `y` counts rows, downwards.
import { BAR_STYLES, MARK_STYLES, fillOf } from "./styles.js";

const LEAST_DOUBT_PIXELS = 14;
const ARROW_PIXELS = 30;

const pointOf = ({ row, moment, words, inferred, kind }) => ({
  key: row.key,
  kind,
  inferred,
  words: words[0] ?? BAR_STYLES[kind]?.name,
  moment: row.moments[moment],
});

/** Bars of one kind and colour, all inferred or all not. */
export function barTrace(bars, { colour, sizes }) {
  const { kind, inferred, slim } = bars[0];
  const fill = colour(fillOf(bars[0]));
  const hatching = { shape: "/", bgcolor: fill, fgcolor: colour("hatch"), fgopacity: 1, size: 9, solidity: 0.3 };
  return {
    type: "bar",
    name: BAR_STYLES[kind].name,
    orientation: "h",
    base: bars.map(({ from }) => from),
    x: bars.map(({ from, to }) => to - from),
    y: bars.map(({ y }) => y),
    width: (slim || sizes.bar) / sizes.row,
    customdata: bars.map(pointOf),
    hoverinfo: "none",
    marker: {
      color: fill,
      opacity: slim && inferred ? 0.55 : 1,
      cornerradius: slim ? 0 : 3,
      line: { width: slim ? 0 : 0.5, color: colour("raised") },
      pattern: inferred && !slim ? hatching : {},
    },
  };
}

const isDoubtful = ({ doubt }, { axis, perPixel }) =>
  axis.name === "time" && doubt && doubt[1] - doubt[0] > LEAST_DOUBT_PIXELS * perPixel;

const isUntimed = ({ row, moment }, { axis }) => axis.name === "time" && row.moments[moment].inferred;

/** A mark whose line has no time is hollow, or pale. */
export function markTrace(marks, view) {
  const { colour, sizes } = view;
  const styles = marks.map(({ kind }) => MARK_STYLES[kind]);
  const hollow = marks.map((mark) => isUntimed(mark, view) && mark.kind !== "exit");
  const colours = styles.map((style) => colour(style.colour));
  return {
    type: "scatter",
    mode: "markers",
    cliponaxis: false,
    x: marks.map(({ x }) => x),
    y: marks.map(({ y, lift }) => y - lift / sizes.row),
    customdata: marks.map(pointOf),
    hoverinfo: "none",
    marker: {
      symbol: styles.map(({ symbol }) => symbol),
      size: styles.map(({ size }, at) => size - 3 * hollow[at]),
      color: colours.map((own, at) => (hollow[at] ? colour("raised") : own)),
      opacity: marks.map((mark) => (mark.kind === "exit" && isUntimed(mark, view) ? 0.55 : 1)),
      line: {
        width: styles.map(({ size }, at) => (hollow[at] ? size / 6 : 1)),
        color: colours.map((own, at) => (hollow[at] ? own : colour("raised"))),
      },
    },
  };
}

/** A whisker under such a mark spans the times at which it can have come. */
export function doubtTrace(marks, view) {
  const whiskers = marks.filter((mark) => isDoubtful(mark, view) && mark.kind === "error" && mark.telling);
  const [drop, end] = [12 / view.sizes.row, 8 / view.sizes.row];
  return {
    type: "scatter",
    name: "doubt",
    mode: "lines",
    x: whiskers.flatMap(({ doubt: [from, to] }) => [from, from, to, to, null]),
    y: whiskers.flatMap(({ y }) => [y + end, y + drop, y + drop, y + end, null]),
    hoverinfo: "skip",
    line: { width: 1, color: view.colour("faint"), dash: "2px,2px" },
  };
}

export function chartTraces({ row, y }, { axis, colour, sizes }) {
  const reach = (sizes.bar + 6) / sizes.row;
  const turn = row.notes[0]?.places[axis.name] ?? Infinity;
  return row.lines.flatMap((line, number) => {
    const points = line.places[axis.name].map((x, at) => ({ x, height: line.heights[at], words: line.words[at] }));
    const trace = (some, name, style) => ({
      type: "scatter",
      name: row.label,
      x: some.map(({ x }) => x),
      y: some.map(({ height }) => y + reach / 2 - (height ?? 1) * reach),
      customdata: some.map(({ words }) => ({ key: row.key, words })),
      hoverinfo: "none",
      mode: "lines",
      line: { width: 1.5, color: colour(name) },
      ...style,
    });
    const finite = points.filter(({ height }) => height != null);
    const bad = number === row.lines.length - 1 ? finite.findIndex(({ x }) => x >= turn) : -1;
    const lost = points.filter(({ height }) => height == null);
    return [
      trace(bad < 0 ? finite : finite.slice(0, bad + 1), "running"),
      trace(bad < 0 ? [] : finite.slice(bad), "bad"),
      trace(lost, "bad", { mode: "markers", marker: { size: 4, color: colour("bad") } }),
    ];
  });
}

/** From where the first culprit left the path, round the left, to the start of each top row's wait. */
export function arrowShapes(bars, marks, { colour, perPixel, sizes, range }) {
  const cause = [...bars, ...marks].find(({ row, telling }) => telling && row.role === "culprit");
  const from = cause?.x ?? cause?.from;
  const isVictim = ({ row, kind }) => kind === "waiting" && row.role !== "culprit" && !row.key.includes(".");
  return bars
    .filter((bar) => cause && isVictim(bar) && bar.from > range[0] && from > range[0])
    .flatMap((wait) => {
      const bend = Math.max(Math.min(from, wait.from) - ARROW_PIXELS * perPixel, range[0]);
      const [back, wing] = [wait.from - 7 * perPixel, 4.5 / sizes.row];
      const start = `M${from - ("x" in cause ? 7 : 0) * perPixel},${cause.y}`;
      const shape = (path, more) => ({
        type: "path",
        name: "arrow",
        path,
        line: { color: colour("bad"), width: 1.5 },
        ...more,
      });
      return [
        shape(`${start} C${bend},${cause.y} ${bend},${wait.y} ${back},${wait.y}`),
        shape(`M${wait.from},${wait.y} L${back},${wait.y - wing} L${back},${wait.y + wing} Z`, {
          fillcolor: colour("bad"),
        }),
      ];
    });
}
