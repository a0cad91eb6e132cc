import { h } from "../core/dom.js";
import { duration, mebibytes, megahertz, millis, number } from "../core/format.js";
import { urls } from "../core/location.js";
import { badge, link, tag } from "./basics.js";
import { bar } from "./node-usage.js";
import { cells, inWords, liveOnly, total } from "./states.js";

export const pressureTones = { calm: "good", busy: "warn", critical: "bad" };

/** A condition that leaves its node calm still asks for attention. */
export const conditionTone = (condition) => (condition.Severity === "calm" ? "info" : pressureTones[condition.Severity]);

/** Returns every node of a status, by name. */
export function nodesOf(status) {
  return [status.Node, ...status.Peers].sort((a, b) => a.Name.localeCompare(b.Name, "en", { numeric: true }));
}

export const isSilent = (node) => node.Liveness !== "reachable";

/** Returns the nodes with those in trouble first: the silent, then the critical, then those with any condition. */
export function worstFirst(nodes) {
  const trouble = (node) => (isSilent(node) ? 3 : node.Pressure === "critical" ? 2 : Math.sign(node.Conditions.length));
  return nodes.toSorted((a, b) => trouble(b) - trouble(a));
}

export const silenceTone = (node) => (node.Liveness === "away" ? "warn" : "bad");

export function nodeBadges(node) {
  return [
    node.Draining ? badge("info", "draining") : !node.Eligible && badge("quiet", "ineligible"),
    isSilent(node) ? badge(silenceTone(node), node.Liveness) : badge(pressureTones[node.Pressure], node.Pressure),
  ];
}

/** Returns how much of each resource the nodes' allocs have reserved. */
export function reservations(nodes) {
  const sum = (amount) => nodes.reduce((all, node) => all + amount(node), 0);
  const resource = (name, format, used, size) => ({ name, share: size ? used / size : 0, text: `${format(used)} of ${format(size)}` });
  const inCores = (node) => (node.Used.Cores && node.Used.Cores * node.Total.CPU / node.Total.Cores);
  return [
    resource("CPU", megahertz, sum((n) => n.Used.CPU + inCores(n)), sum((n) => n.Total.CPU)),
    resource("Memory", mebibytes, sum((n) => n.Used.MemoryMB), sum((n) => n.Total.MemoryMB)),
    resource("Disk", mebibytes, sum((n) => n.Used.DiskMB), sum((n) => n.Total.DiskMB)),
  ];
}

/** One node at a glance. The tally is of its allocs. */
export function nodeTile(node, tally, isSelf) {
  const live = liveOnly(tally);
  return h("article.tile", { key: node.ID, class: isSilent(node) ? "silent" : node.Pressure },
    h("header", h("h3", link(urls.node(node.ID), node.Name)), isSelf && tag("this node"), h("div.badges", nodeBadges(node))),
    h("p.where", [node.Datacenter, node.Address, node.Relay && `through ${node.Relay}`].filter(Boolean).join(" · ")),
    h("div.bars",
      reservations([node]).map(({ name, share, text }, at) => bar(2 * at, `${name} reserved`, share, text)),
      !isSilent(node) && h("node-bars", { node: node.ID }),
      h("div.row", { vars: { order: 6 } }, h("span", "Allocs"), cells(live, 32), h("span.figure", number(total(live))))),
    h("ul.conditions", isSilent(node)
      ? h("li", { class: silenceTone(node) }, `Last heard ${duration(millis(node.ReportAge))} ago; these figures are from then`)
      : node.Conditions.map((c) => h("li", { class: conditionTone(c), title: c.Cause }, c.Cause))),
    h("footer",
      h("span", inWords(live) || "no allocs"),
      h("span", { class: node.GCBacklog > 0 && "behind" }, `GC backlog ${number(node.GCBacklog)}`)));
}
