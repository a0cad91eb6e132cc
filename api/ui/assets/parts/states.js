// The states of allocs, one by one and as tallies of { state: count }.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { badge } from "./basics.js";

/** Each state's tone, in the order in which they are listed. Work that is down, queued or to come has no live alloc. */
export const tones = {
  down: "bad", failing: "bad", unknown: "warn", queued: "warn", starting: "info", healthy: "good", stopping: "quiet", "to come": "blank",
  failed: "bad", lost: "warn", complete: "quiet",
};

const ended = ["failed", "lost", "complete"];

export const isLive = (state) => !ended.includes(state);

export const stateBadge = (state) => badge(tones[state], state);

/** Returns the [state, count] pairs of a tally that are above zero. */
export const entries = (tally = {}) => Object.keys(tones).map((state) => [state, tally[state]]).filter(([, count]) => count > 0);

export const liveOnly = (tally) => Object.fromEntries(entries(tally).filter(([state]) => isLive(state)));

export const total = (tally) => entries(tally).reduce((sum, [, count]) => sum + count, 0);

export const inWords = (tally) => entries(tally).map(([state, count]) => `${number(count)} ${state}`).join(", ");

/** A square for each alloc, or, where there would be more than most, a bar in the same colours. */
export function cells(tally, most) {
  const props = { role: "img", "aria-label": inWords(tally) || "none", title: inWords(tally) };
  const cell = (state, count) => h("i", { class: tones[state], "data-state": state, vars: { count } });
  if (total(tally) > most) return h("div.stack", props, entries(tally).map(([state, count]) => cell(state, count)));
  return h("div.cells", props, entries(tally).map(([state, count]) => Array.from({ length: count }, () => cell(state, 1))));
}
