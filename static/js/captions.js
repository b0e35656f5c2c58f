// The words inside the plot, as Plotly annotations. Each stands on or beside what it names, so there is no legend.
import { BAR_STYLES, MARK_STYLES } from "./styles.js";

const SIZE = 12;
const PADDING = 8;
const ruler = document.createElement("canvas").getContext("2d");

/** Plotly reads tags and entities in any text that it is given. */
const asPlotlyText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function widthOf(text, bold, { font, perPixel }) {
  ruler.font = `${bold ? 650 : 500} ${SIZE}px ${font}`;
  return (ruler.measureText(text).width + 2 * PADDING) * perPixel;
}

function cutToFit(text, room, bold, view) {
  const length = Math.floor((text.length * room) / widthOf(text, bold, view)) - 3;
  return length >= 12 ? `${text.slice(0, length).trimEnd()}…` : "";
}

/** Lays out one row's words, the most telling first, so that none covers a mark, a whole bar or other words. */
export class RowCaptions {
  captions = [];

  constructor(bars, marks, view) {
    const reach = 5 * view.perPixel;
    this.view = view;
    this.words = marks.filter(({ kind }) => kind !== "checkpoint").map(({ x }) => ({ from: x - reach, to: x + reach }));
    this.bars = bars.filter(({ slim }) => !slim);
  }

  /** `place` has the `x` to start at, the `side` to run to, and how far it may. */
  #write(wordings, places, style, mustShow) {
    const options = wordings.flatMap((text) => places.map((place) => ({ text, ...place })));
    let chosen = options.find(({ text, room }) => widthOf(text, style.bold, this.view) <= room);
    if (!chosen && mustShow && options.length) {
      const widest = places.reduce((a, b) => (b.room > a.room ? b : a));
      chosen = { ...widest, text: cutToFit(wordings.at(-1), widest.room, style.bold, this.view) };
    }
    if (!chosen?.text) return;
    const end = chosen.x + chosen.side * widthOf(chosen.text, style.bold, this.view);
    this.words.push({ from: Math.min(chosen.x, end), to: Math.max(chosen.x, end) });
    this.captions.push({ ...style, ...chosen });
  }

  /** The nearest free stretch on that side of `x`, past whatever touches it. */
  #beside(x, side, obstacles) {
    const [low, high] = this.view.range;
    const ahead = obstacles
      .map(({ from, to }) => (side > 0 ? [from - x, to - x] : [x - to, x - from]))
      .filter(([, far]) => far > 0)
      .sort((a, b) => a[0] - b[0]);
    let start = 0;
    while (ahead.length && ahead[0][0] < start + 24 * this.view.perPixel) start = Math.max(start, ahead.shift()[1]);
    const end = Math.min(ahead[0]?.[0] ?? Infinity, side > 0 ? high - x : x - low);
    return { x: x + side * start, side, room: start > 60 * this.view.perPixel ? 0 : end - start, outside: true };
  }

  ofBar(bar, tone) {
    const edges = [bar.from, bar.to];
    const inside = this.words.filter(({ from, to }) => to > bar.from && from < bar.to).sort((a, b) => a.from - b.from);
    edges.splice(1, 0, ...inside.flatMap(({ from, to }) => [from, to]));
    const gaps = edges.flatMap((x, at) => (at % 2 ? [] : { x, side: 1, room: edges[at + 1] - x }));
    const widest = gaps.reduce((a, b) => (b.room > a.room ? b : a));
    const places = [{ ...widest, colour: BAR_STYLES[bar.kind].text }];
    const style = { bold: bar.telling && tone === "bad", colour: tone };
    const obstacles = [...this.words, ...this.bars];
    if (bar.telling) places.push(this.#beside(bar.to, 1, obstacles), this.#beside(bar.from, -1, obstacles));
    // What fits on the bar is better than a fuller wording beside it.
    const fits = bar.words.some((text) => widthOf(text, style.bold, this.view) <= widest.room);
    this.#write(bar.words, fits ? places.slice(0, 1) : places, style, bar.telling);
  }

  ofMark(mark, tone) {
    const obstacles = [...this.words, ...this.bars];
    const places = [1, -1].map((side) => this.#beside(mark.x, side, obstacles));
    const colour = mark.telling && tone !== "ink" ? tone : MARK_STYLES[mark.kind].colour;
    this.#write(
      mark.words,
      places,
      { bold: mark.telling && tone === "bad", colour },
      mark.kind !== "exit" || mark.telling,
    );
  }

  /** For a chart's line, or a checkpoint's above the band. */
  ofPlace(x, wordings, colour, lift) {
    const obstacles = lift ? [] : this.words;
    const before = this.captions.length;
    this.#write(
      wordings,
      [1, -1].map((side) => this.#beside(x, side, obstacles)),
      { colour, lift },
      true,
    );
    if (lift && this.captions.length > before) this.words.pop();
  }
}

export function captionNote({ x, y, text, side, outside, bold, lift, ...caption }, { colour }) {
  return {
    x,
    y,
    text: asPlotlyText(text),
    font: { size: lift ? 11 : SIZE, weight: bold ? 650 : 500, color: colour(caption.colour) },
    showarrow: false,
    xanchor: side < 0 ? "right" : "left",
    xshift: side * (outside && !lift ? PADDING - 5 : PADDING - 1),
    yshift: lift ?? 0,
    borderpad: outside && !lift ? 1 : 0,
    bgcolor: outside && !lift ? colour("raised") : undefined,
  };
}

/** The stall's line, and the words below the lanes. Plotly's own tick labels would be cut at the edges. */
export function guides(view, ticks) {
  const { axis, range, colour, perPixel, left } = view;
  const [low, high] = range;
  const anchor = (x) => ((x - low) / perPixel < 45 ? "left" : (high - x) / perPixel < 45 ? "right" : "center");
  const below = (x, text, color = colour("faint")) => ({
    x,
    y: 0,
    text,
    xanchor: anchor(x),
    yanchor: "top",
    yref: "paper",
    yshift: -3,
    showarrow: false,
    font: { size: 11.5, color },
  });
  const stalls = axis.stall != null && axis.stall >= low && axis.stall <= high ? [axis.stall] : [];
  const earlier = left && axis.name !== "collective" ? [{ start: 0, end: left, label: "before the restart" }] : [];
  const isClear = (x, label, tick) => {
    const width = widthOf(tick.text, true, view);
    const middle = tick.x + { left: 0.5, center: 0, right: -0.5 }[anchor(tick.x)] * width;
    return Math.abs(middle - x) > (width + widthOf(label, false, view)) / 2;
  };
  const fits = ({ start, end, label }) =>
    start >= low && end <= high && ticks.every((tick) => isClear((start + end) / 2, `← ${label} →`, tick));
  const line = { color: colour("faint"), width: 1, dash: "3px,3px" };
  return {
    shapes: stalls.map((x) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", layer: "below", line })),
    annotations: [
      ...ticks.map(({ x, text }) => (x === axis.stall ? below(x, `<b>${text}</b>`, colour("ink")) : below(x, text))),
      ...[...earlier, ...axis.stretches]
        .filter(fits)
        .map(({ start, end, label }) => below((start + end) / 2, `<i>← ${label} →</i>`)),
    ],
  };
}
