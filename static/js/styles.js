// How each kind of bar and mark looks. Colours are the names of variables in the style sheets.

// A `slim` bar is so on a lane, and whole on the job's band.
export const BAR_STYLES = {
  startup: { name: "start-up", fill: "startup", text: "ink", slim: 4 },
  running: { name: "training", fill: "running", text: "white", slim: 6 },
  alive: { name: "alive", fill: "alive", text: "ink", slim: 2, always: true },
  phase: { name: "phase", fill: "phase", text: "ink" },
  slow: { name: "slow", fill: "slow", text: "white" },
  waiting: { name: "waiting", fill: "waiting", text: "black" },
  silent: { name: "silent", fill: "silent", text: "ink" },
  stalled: { name: "no progress", fill: "dead", text: "faint" },
  unknown: { name: "no output", fill: "dead", text: "faint" },
};

const TINTS = ["waiting", "waiting-2", "waiting-3", "waiting-4"];

export const fillOf = ({ kind, tint }) =>
  kind === "waiting" ? TINTS[tint && 1 + ((tint - 1) % (TINTS.length - 1))] : BAR_STYLES[kind].fill;

// Of marks that would touch, the one that comes first here is drawn.
export const MARK_STYLES = {
  error: { symbol: "circle", colour: "bad", size: 14 },
  finish: { symbol: "star", colour: "good", size: 15 },
  restart: { symbol: "triangle-right", colour: "bad", size: 13 },
  warning: { symbol: "diamond", colour: "warn", size: 11 },
  exit: { symbol: "x", colour: "faint", size: 10 },
  checkpoint: { symbol: "triangle-down", colour: "good", size: 10 },
  "last-progress": { symbol: "circle", colour: "faint", size: 8 },
  "last-line": { symbol: "circle", colour: "faint", size: 8 },
};
