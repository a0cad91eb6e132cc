import { h } from "../core/dom.js";
import { percent } from "../core/format.js";
import { meter } from "./basics.js";

/** A headline figure, with a line below it. */
export function stat(name, figure, note, bar) {
  return h("div.stat", { key: name }, h("span.label", name), h("div.reading", h("strong", figure), bar), h("span.note", { title: note }, note));
}

export function reservationStat({ name, share, text }) {
  return stat(`${name} reserved`, percent(share), text, meter(`${name} reserved`, share));
}
