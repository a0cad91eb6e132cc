// What is shown in place of a view that cannot be loaded.

import { Refusal } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, sentence } from "../core/format.js";
import { urls } from "../core/location.js";
import { link, prose } from "../parts/basics.js";

/** An ID that names more than one thing. Each candidate is { href, id, name }. */
export class Ambiguous extends Refusal {
  constructor(id, noun, total, candidates) {
    super(409, `"${id}" fits ${number(total)} ${noun}s. Pick one, or give more of the ID`);
    this.candidates = candidates;
  }
}

export function problem({ status, message, candidates }) {
  const title = candidates ? "Which one?" : status === 404 ? "Not found" : "This cannot be shown";
  return h("div.message",
    h("h1", title),
    h("p", prose(sentence(message))),
    candidates && h("ul.candidates", candidates.map((c) => h("li", link(c.href, c.name), h("span.mono", c.id)))),
    h("a.button", { href: urls.cluster }, "Back to the cluster"));
}
