// The small pieces that all views are made of. A tone is one of good, info, warn, bad and quiet.

import { h } from "../core/dom.js";
import { ago, millis, percent, sentence, timestamp } from "../core/format.js";
import { icon } from "./icons.js";

export const badge = (tone, text) => h("span.badge", { class: tone }, text);

export const tag = (text) => h("span.tag", text);

export const namespaceTag = (namespace) => namespace !== "default" && tag(namespace);

export const link = (href, ...content) => h("a", { href }, content);

/** One of the API's times, as an age. */
export const when = (time) => h("time", { title: timestamp(millis(time)) }, ago(millis(time)));

/** Shows what the API puts between backticks as code. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

/** A view's title, with the trail that leads to it, a line of details and its actions. */
export function heading({ trail = [], title, badges, details = [], actions }) {
  return h("header.heading",
    h("div.titles",
      trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, trail),
      h("div.title", h("h1", title), badges),
      h("p.details", details.filter(Boolean).map((detail) => h("span", detail)))),
    h("div.actions", actions));
}

/** A titled box. The aside goes at the other end of its title's line. */
export function card({ title, aside, key = title }, ...content) {
  return h("section.card", { key }, h("header", h("h2", title), h("div.aside", aside)), content);
}

export const empty = (title, advice) => h("div.empty", h("strong", title), advice && h("p", prose(advice)));

/** Something to know, and what to do about it. Both are clauses or sentences. The rest goes at the end of its line. */
export function notice(tone, subject, problem, remedy, ...aside) {
  return h("div.notice", { class: tone }, icon(tone),
    h("div",
      h("p", h("strong", subject), " ", problem && prose(sentence(problem))),
      remedy && h("p.remedy", prose(sentence(remedy)))),
    h("div.aside", aside));
}

/** A list of [name, value] pairs, without those that have no value. */
export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** A card of the keys and values that users chose, if there are any. */
export function pairsCard(title, values) {
  const pairs = Object.entries(values ?? {}).map(([name, value]) => [name, value || "–"]);
  return pairs.length > 0 && card({ title }, h("div.pairs", { tabindex: 0 }, facts(pairs)));
}

/** A bar that is filled to a share, and warns as it nears its end. */
export function meter(label, share) {
  const props = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(share * 100), "aria-valuetext": percent(share) };
  return h("div.meter", { ...props, class: share >= 0.9 ? "warn" : "info" }, h("span", { vars: { share: Math.min(share, 1) } }));
}

/** Links of which one is the present choice. Each is { href, label, current }. */
export function choices(kind, label, options) {
  return h(`nav.${kind}`, { key: label, "aria-label": label },
    options.map((o) => h("a", { key: o.key ?? o.href, href: o.href, "aria-current": o.current && "page" }, o.label)));
}
