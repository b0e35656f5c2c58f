// The axis's ticks. They are chosen here, not by Plotly, because the scale is not linear.

const YEAR_SECONDS = 365 * 86400;

export function clockTime(seconds, decimals = 0) {
  return new Date(Math.round(seconds * 1000)).toISOString().slice(11, decimals ? 20 + decimals : 19);
}

export function calendarDay(seconds, withYear) {
  const parts = { day: "numeric", month: "short", year: withYear ? "numeric" : undefined, timeZone: "UTC" };
  return new Date(seconds * 1000).toLocaleDateString("en-GB", parts);
}

function interpolate(from, to, value) {
  const next = from.findIndex((knot) => knot >= value);
  if (next <= 0) return to.at(next);
  return to[next - 1] + ((value - from[next - 1]) / (from[next] - from[next - 1])) * (to[next] - to[next - 1]);
}

/** The stall and the ends first, then where the scale bends; when zoomed in, even steps too. */
function spacedPlaces(axis, [low, high], gap) {
  const { places, values, stall, stretches } = axis;
  const whole = axis.name === "collective";
  const steps = Array.from({ length: 7 }, (_, step) => low + ((high - low) * step) / 6)
    .filter((place) => place > places[0] && place < places.at(-1))
    .map((place) => (whole ? interpolate(values, places, Math.round(interpolate(places, values, place))) : place))
    .filter(
      (place) => !stretches.some(({ start, end }) => start < place && place < end && start >= low && end <= high),
    );
  const knots = whole ? places.slice(0, -1) : [places[0], places.at(-1), ...places];
  const chosen = [];
  for (const place of [stall ?? -1, ...knots, ...steps]) {
    if (place >= low && place <= high && chosen.every((other) => Math.abs(other - place) >= gap)) chosen.push(place);
  }
  return chosen.sort((a, b) => a - b);
}

/** The first has its day, and so has any that is on another. Logs that give no day have their times in 1970. */
function timeLabels(times) {
  const distinct = (decimals) => new Set(times.map((time) => clockTime(time, decimals))).size === times.length;
  const decimals = [0, 1].find(distinct) ?? 3;
  const isNewDay = (time, at) => time > YEAR_SECONDS && (!at || calendarDay(time) !== calendarDay(times[at - 1]));
  return times.map((time, at) => `${isNewDay(time, at) ? `${calendarDay(time)} ` : ""}${clockTime(time, decimals)}`);
}

export function ticksOf(axis, range, pixels) {
  if (axis.name === "order")
    return [
      { x: axis.places.length > 1 ? axis.places[0] : 0, text: "earlier in the logs" },
      { x: 1, text: "later" },
    ].filter(({ x }) => x >= range[0] && x <= range[1]);
  const places = spacedPlaces(axis, range, ((range[1] - range[0]) * 150) / pixels);
  const values = places.map((place) => interpolate(axis.places, axis.values, place));
  const texts = axis.name === "time" ? timeLabels(values) : values.map((value) => `#${Math.round(value)}`);
  return places.map((x, index) => ({ x, text: texts[index] }));
}
