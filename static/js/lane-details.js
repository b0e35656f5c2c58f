// The words around the plot: labels, tooltip, and the list of a selected lane's moments.
import { element, fetchJson, withQuery } from "./dom.js";
import { calendarDay, clockTime } from "./ticks.js";

const momentName = ({ kind, label }) =>
  (kind === "phase" && !label && "phase ends") ||
  [kind.includes("-") && kind.replace("-", " "), label].filter(Boolean).join(": ") ||
  kind;
const momentPlace = ({ file, line }) => (line ? `${file}:${line}` : (file ?? ""));

function momentTime({ time, inferred, between }) {
  if (between && between[1] - between[0] > 2) return between.map((edge) => clockTime(edge)).join(" to ");
  return time == null ? "" : `${inferred ? "≈ " : ""}${clockTime(time)}`;
}

export function lineAddress(home, moment) {
  return home && moment?.file ? withQuery(`${home}/log`, { file: moment.file, line: moment.line }) : null;
}

const fetchedLines = new Map();

/** The report of a large job leaves most ranks' lines out; the server still has them. */
function lineElement(tag, home, moment) {
  const node = element(tag, { class: "text" }, moment.text);
  if (!moment.text && home && moment.line) {
    const url = withQuery(home.replace(/\/d\/(\w+)$/, "/api/v1/diagnoses/$1/lines"), {
      file: moment.file,
      line: moment.line,
      count: 1,
    });
    if (!fetchedLines.has(url)) fetchedLines.set(url, fetchJson(url));
    fetchedLines.get(url).then(
      ({ lines }) => (node.textContent = lines[0]?.text.slice(0, 400) ?? ""),
      () => fetchedLines.delete(url),
    );
  }
  return node;
}

export function labelOf(row, { open, selected, onclick }) {
  // Most phases are too short to hold their names.
  const key = row.phases && element("span", { class: "phases" }, row.phases);
  const words = (name) => [element("b", {}, name), element("small", {}, row.where, row.where && key && " · ", key)];
  if (row.role === "chart") return element("li", { class: "chart" }, element("span", {}, ...words(row.label)));
  const blamed = row.role === "culprit" || row.role === "suspect";
  const name = blamed ? `${row.label} · ${row.role}` : row.label;
  const state = row.count > 1 ? { "aria-expanded": open } : { "aria-pressed": selected };
  const attributes = {
    type: "button",
    "data-key": row.key,
    title: [name, row.where, row.phases].filter(Boolean).join("\n"),
    onclick,
    ...state,
  };
  return element(
    "li",
    { class: `${row.role}${selected ? " selected" : ""}`, style: `--depth:${row.key.split(".").length - 1}` },
    element("button", attributes, ...words(name)),
  );
}

export function tipOf(row, { words, inferred, moment }, home) {
  const what = `${words ?? (moment ? momentName(moment) : "")}${inferred ? " (inferred)" : ""}`;
  const heading = element("p", {}, element("b", {}, row.sample ?? row.label), ` ${what}`);
  if (!moment) return [heading];
  const notes = [momentTime(moment), momentPlace(moment), lineAddress(home, moment) && "click to open"];
  return [
    heading,
    lineElement("pre", home, moment),
    element("p", { class: "faint" }, notes.filter(Boolean).join(" · ")),
  ];
}

function momentRow(moment, home) {
  const href = lineAddress(home, moment);
  return element(
    "tr",
    {},
    element("td", { class: "faint" }, momentTime(moment)),
    element("th", { scope: "row" }, momentName(moment)),
    lineElement("td", home, moment),
    element("td", {}, href ? element("a", { href }, momentPlace(moment)) : momentPlace(moment)),
  );
}

export function selectionOf(row, { home, attempt, yearKnown }, onclose) {
  const last = row.moments.findLast(({ kind, line }) => kind === "last-line" && line);
  const link = (page, query, text) =>
    home &&
    row.rank != null &&
    element("a", { href: withQuery(`${home}/${page}`, { rank: row.rank, ...query }) }, text);
  const start = row.moments.find(({ time }) => time != null);
  const facts = [row.where, start && calendarDay(start.time, yearKnown)].filter(Boolean).join(" · ");
  const repeats = (moment) =>
    (!moment.file && !moment.label) ||
    (moment.kind.endsWith("-line") &&
      row.moments.some((other) => !other.kind.endsWith("-line") && momentPlace(other) === momentPlace(moment)));
  const moments = element(
    "table",
    {},
    element("tbody", {}, ...row.moments.filter((moment) => !repeats(moment)).map((moment) => momentRow(moment, home))),
  );
  return [
    element(
      "header",
      {},
      element("h3", {}, row.label),
      element("span", { class: "faint" }, facts),
      last && link("log", { file: last?.file, line: last?.line }, "All its lines"),
      row.comparable && link("compare", { attempt }, "Compare with a peer"),
      element("button", { type: "button", class: "quiet", onclick: onclose }, "Close"),
    ),
    row.moments.length
      ? element("div", { class: "scroll" }, moments)
      : element("p", {}, "No line of the upload could be traced to it."),
  ];
}
