// Numbers, sizes and times in words.

const wholeNumber = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fewDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dateAndTime = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export const number = (value) => wholeNumber.format(value);

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const shortID = (id) => id.slice(0, 8);

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Makes a sentence of one of the API's clauses. */
export const sentence = (clause) => capitalized(clause) + (/[.!?]$/.test(clause) ? "" : ".");

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${fewDigits.format(Math.round(value * 100) / 100)} ${units[unit]}`;
}

export const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

export const mebibytes = (count) => scaled(count, 1024, ["MiB", "GiB", "TiB"]);

export const megahertz = (count) => scaled(count, 1000, ["MHz", "GHz", "THz"]);

export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`);

/** Returns the milliseconds in one of the API's times or durations: nanoseconds, or RFC 3339. */
export const millis = (time) => (typeof time === "number" ? time / 1e6 : Date.parse(time));

/** Returns some milliseconds in their two largest units, such as 1h59m. */
export function duration(span) {
  const seconds = Math.max(0, Math.floor(span / 1000));
  const parts = [[Math.floor(seconds / 86400), "d"], [Math.floor(seconds / 3600) % 24, "h"], [Math.floor(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([count]) => count > 0);
  return first < 0 ? "0s" : parts.slice(first, first + 2).filter(([count]) => count > 0).flat().join("");
}

export function ago(moment) {
  const span = Date.now() - moment;
  return span < 5000 ? "just now" : `${duration(span)} ago`;
}

export const clock = (moment) => timeOfDay.format(moment);

export const timestamp = (moment) => dateAndTime.format(moment);

/** Returns a moment as the clocks of a time zone show it, with the zone's name. */
export function inZone(moment, timeZone) {
  try {
    return `${new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium", timeZone }).format(moment)} ${timeZone}`;
  } catch {
    return timestamp(moment); // the browser does not know the zone
  }
}

/** Names a job or an alloc so that it cannot be taken for its namesake in another namespace. */
export const qualified = (name, namespace) => (namespace === "default" ? name : `${name} in namespace ${namespace}`);
