// The swimlane's behaviour. Its axis, zoom, open rows and selection all live in the address.
import { element, rememberInAddress } from "./dom.js";
import { WHOLE_RANGE, figureOf } from "./figure.js";
import { labelOf, lineAddress, selectionOf, tipOf } from "./lane-details.js";
import { LaneTree } from "./lane-tree.js";

const NARROWEST_ZOOM = 0.0005;

/** Plotly needs plain colours and numbers, where the style sheet has variables. */
function lookOf(stage) {
  const style = getComputedStyle(stage);
  const resolved = {};
  const colour = (name) => {
    if (!resolved[name]) {
      stage.style.caretColor = `var(--${name}, ${name})`;
      resolved[name] = style.caretColor;
    }
    return resolved[name];
  };
  const lengths = ["row", "bar", "top", "bottom", "gutter"].map((name) => [
    name,
    parseFloat(style.getPropertyValue(`--${name}`)),
  ]);
  return { colour, font: style.fontFamily, sizes: { ...Object.fromEntries(lengths), width: stage.clientWidth } };
}

function zoomFrom([low, high]) {
  const range = [Math.max(low, WHOLE_RANGE[0]), Math.min(high, WHOLE_RANGE[1])];
  const width = range[1] - range[0];
  return width >= NARROWEST_ZOOM && width < 1 ? range.map((edge) => Number(edge.toFixed(5))) : null;
}

export class Swimlane {
  constructor(section, data) {
    Object.assign(this, { section, data, tree: new LaneTree(data) });
    this.part = (name) => section.querySelector(`.${name}`);
  }

  async start() {
    const query = new URLSearchParams(location.search);
    this.axis = this.data.axes.find(({ name }) => name === query.get("axis")) ?? this.data.axes[0];
    this.zoom = zoomFrom((query.get("zoom") ?? "").split(",").map(Number));
    await this.#change(async () => {
      for (const key of query.get("open")?.split(",") ?? []) await this.tree.expand(key);
      if (/^\d{1,9}$/.test(query.get("rank")))
        this.selected = await this.tree.reveal({ rank: Number(query.get("rank")) });
      else if (/^(job|[\d.]+)$/.test(query.get("row")))
        this.selected = await this.tree.reveal({ row: query.get("row") });
    });
    this.#listen();
    this.part("selected")?.scrollIntoView({ block: "nearest" });
  }

  async showRank(rank) {
    await this.#change(async () => (this.selected = await this.tree.reveal({ rank })));
    this.part("selected")?.firstChild.focus({ preventScroll: true });
    (this.part("selected") ?? this.section).scrollIntoView({ block: "center" });
  }

  async #change(change) {
    let trouble;
    try {
      await change();
    } catch (error) {
      trouble = element("p", { class: "notice bad" }, `Those ranks could not be loaded. ${error.message}`);
    }
    this.#remember();
    this.#drawWords(trouble);
    await this.#drawPlot();
  }

  /** The job's band and charts have no place among collectives. */
  #rows() {
    const isALane = ({ role }) => role !== "job" && role !== "chart";
    return this.tree.visible().filter((row) => this.axis.name !== "collective" || isALane(row));
  }

  #remember() {
    const { selected, axis, zoom, tree } = this;
    rememberInAddress({
      axis: axis === this.data.axes[0] ? null : axis.name,
      zoom: zoom?.join(","),
      open: [...tree.open].join(","),
      rank: selected?.rank,
      row: selected?.rank == null ? selected?.key : null,
    });
  }

  #drawWords(trouble) {
    const { tree, selected, data } = this;
    // The buttons are made anew, so the focus must be put back; from the details, it goes to their lane.
    const active = this.section.contains(document.activeElement) && document.activeElement;
    const focused = active && (active.dataset.key ?? this.part("selected")?.firstChild.dataset.key);
    const labels = this.#rows().map((row) =>
      labelOf(row, {
        open: tree.open.has(row.key),
        selected: row.key === selected?.key,
        onclick: () => this.#choose(row),
      }),
    );
    this.part("stage").style.setProperty("--rows", labels.length);
    this.part("labels").replaceChildren(...labels);
    this.part("axes").replaceChildren(...this.#axisButtons());
    this.part("zoom").replaceChildren(...this.#zoomButtons());
    const close = () => this.#change(() => (this.selected = null));
    this.part("selection").replaceChildren(
      ...(trouble ? [trouble] : selected ? selectionOf(selected, data, close) : []),
    );
    if (focused) this.section.querySelector(`[data-key="${focused}"]`)?.focus({ preventScroll: true });
  }

  async #drawPlot() {
    const look = { ...lookOf(this.part("stage")), left: this.data.left };
    const figure = figureOf(this.#rows(), this.axis, this.zoom ?? WHOLE_RANGE, look);
    this.part("tip").hidden = true;
    await Plotly.react(this.part("plot"), figure);
  }

  #button(key, text, change, attributes) {
    return element(
      "button",
      { type: "button", "data-key": key, onclick: () => this.#change(change), ...attributes },
      text,
    );
  }

  #axisButtons() {
    const { axes } = this.data;
    const choose = (axis) => () => Object.assign(this, { axis, zoom: null });
    return axes.length > 1
      ? axes.map((axis) => this.#button(axis.name, axis.title, choose(axis), { "aria-pressed": axis === this.axis }))
      : [];
  }

  #zoomButtons() {
    const [low, high] = this.zoom ?? WHOLE_RANGE;
    const width = high - low;
    const around = (middle, half) => () => {
      const centre = Math.min(Math.max(middle, WHOLE_RANGE[0] + half), WHOLE_RANGE[1] - half);
      if (2 * half >= NARROWEST_ZOOM) this.zoom = zoomFrom([centre - half, centre + half]);
    };
    const middle = this.zoom ? low + width / 2 : (this.axis.stall ?? 1);
    const zoomIn = this.#button("in", "Zoom in", around(middle, width / 4), { title: "Or drag across the lanes" });
    if (!this.zoom) return [zoomIn];
    return [
      this.#button("earlier", "←", around(middle - width / 2, width / 2), { "aria-label": "Earlier" }),
      this.#button("later", "→", around(middle + width / 2, width / 2), { "aria-label": "Later" }),
      this.#button("whole", "Show all", () => {
        this.zoom = null;
        this.section.querySelector('[data-key="in"]').focus();
      }),
      zoomIn,
    ];
  }

  async #choose(row) {
    if (row.count > 1) return this.#change(() => this.#toggleFold(row.key));
    await this.#change(() => (this.selected = row.key === this.selected?.key ? null : row));
    if (this.selected) this.part("selection").firstChild.scrollIntoView({ block: "nearest" });
  }

  async #toggleFold(key) {
    if (!this.tree.open.has(key)) return this.tree.expand(key);
    this.tree.collapse(key);
    if (this.selected?.key.startsWith(`${key}.`)) this.selected = null;
  }

  #listen() {
    const plot = this.part("plot");
    plot.on("plotly_hover", ({ points, event }) => isTouch || this.#showTip(points[0].customdata, event));
    plot.on("plotly_unhover", () => (this.part("tip").hidden = true));
    // Plotly tells a tap twice, and of the point before. A finger cannot hover, so it chooses the row, which lists all.
    let isTouch = false;
    plot.addEventListener("pointerdown", ({ pointerType }) => (isTouch = pointerType === "touch"), { capture: true });
    plot.addEventListener("pointerup", ({ clientY }) => isTouch && this.#tap(clientY), { capture: true });
    plot.on("plotly_click", ({ points }) => isTouch || this.#follow(points[0].customdata));
    plot.on("plotly_relayout", (changes) => {
      const range = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
      if (range[0] !== undefined) this.#change(() => (this.zoom = zoomFrom(range) ?? this.zoom));
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#drawPlot());
    new ResizeObserver(() => plot.clientWidth !== plot.layout.width && this.#drawPlot()).observe(plot);
  }

  #tap(y) {
    const isAt = (label) => label.getBoundingClientRect().top <= y && y < label.getBoundingClientRect().bottom;
    const row = this.#rows()[[...this.part("labels").children].findIndex(isAt)];
    if (row && row.role !== "chart") this.#choose(row);
  }

  #follow({ key, moment }) {
    const [href, row] = [lineAddress(this.data.home, moment), this.tree.find((each) => each.key === key)];
    if (href) location.assign(href);
    else if (row.role !== "chart") this.#choose(row);
  }

  #showTip(point, { clientX, clientY }) {
    const tip = this.part("tip");
    const stage = this.part("stage").getBoundingClientRect();
    tip.replaceChildren(
      ...tipOf(
        this.tree.find((row) => row.key === point.key),
        point,
        this.data.home,
      ),
    );
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(clientX - stage.left - 40, stage.width - tip.offsetWidth))}px`;
    tip.style.top = `${clientY - stage.top + 22}px`;
  }
}
