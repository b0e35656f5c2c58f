// The viewer works as plain links; this adds scrolling without end, and selecting lines without a reload.
import { rememberInAddress } from "./dom.js";

const lines = document.querySelector(".lines");
const placeOf = (row) => Object.fromEntries(new URL(row.firstElementChild.href).searchParams);

function dropRepeatedHeadings() {
  let file;
  for (const heading of lines.querySelectorAll("h2")) {
    if (heading.dataset.file === file) heading.remove();
    file = heading.dataset.file;
  }
}

/** Replaces a link to more lines with those lines, and the link to the ones beyond. */
async function loadMore(link) {
  const response = await fetch(`${link.href}&bare=true`).catch(() => null);
  if (!response?.ok) return link.append(" could not be loaded. Try again.");
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  const backwards = link.classList.contains("before");
  template.content.querySelector(backwards ? ".more.after" : ".more.before")?.remove();
  const landmark = backwards && lines.querySelector(".row");
  const top = landmark && landmark.getBoundingClientRect().top;
  const loaded = [...template.content.querySelectorAll("a")];
  const hadFocus = link === document.activeElement;
  const next = loaded.at(backwards ? -1 : 0) ?? [...lines.querySelectorAll(".row > a")].at(backwards ? 0 : -1);
  link.replaceWith(template.content);
  showSelection();
  if (hadFocus) next?.focus({ preventScroll: true });
  dropRepeatedHeadings();
  if (landmark) scrollBy(0, landmark.getBoundingClientRect().top - top);
  watchEnds();
}

const watched = new WeakSet();
const nearEnd = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
      nearEnd.unobserve(target);
      loadMore(target);
    }
  },
  { rootMargin: "600px" },
);

function watchEnds() {
  for (const link of lines.querySelectorAll(".more")) {
    if (!watched.has(link)) nearEnd.observe(link);
    watched.add(link);
  }
}

function showSelection() {
  const { file, line, to } = Object.fromEntries(new URLSearchParams(location.search));
  const [first, last] = [Number(line ?? 1), Math.max(line ?? 1, to ?? 0)];
  for (const row of lines.querySelectorAll(".row")) {
    const number = Number(row.firstElementChild.textContent);
    row.classList.toggle("selected", number >= first && number <= last && placeOf(row).file === file);
  }
}

function select(row, extend) {
  const clicked = placeOf(row);
  const first = lines.querySelector(".selected");
  const from = extend && first && placeOf(first).file === clicked.file ? placeOf(first) : clicked;
  const [line, to] = [Number(from.line), Number(clicked.line)].sort((a, b) => a - b);
  rememberInAddress({ file: clicked.file, line, to: to > line ? to : null, after: null, before: null });
  showSelection();
  for (const input of document.querySelectorAll("[name=file], [name=line]"))
    input.value = input.name === "file" ? clicked.file : line;
}

lines.addEventListener("click", (event) => {
  const row = event.target.closest(".row > a")?.parentElement;
  if (!row || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  select(row, event.shiftKey);
});

function showStart() {
  const query = new URLSearchParams(location.search);
  const rows = [...lines.querySelectorAll(".row")];
  if (query.has("before")) return rows.at(-1)?.scrollIntoView();
  // A filter may have hidden the line itself; then the next one stands in.
  const reached = (place) => place.file === query.get("file") && Number(place.line) >= Number(query.get("line"));
  if (query.get("file") && !query.has("after"))
    (rows.find((row) => reached(placeOf(row))) ?? rows.at(-1))?.scrollIntoView({ block: "center" });
}

showStart();
watchEnds();
