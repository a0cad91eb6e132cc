// Data and its homes: a row for each copy of a volume, a sticky disk, or a path that a job writes to.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { urls } from "../core/location.js";
import { badge, card, link, namespaceTag, when } from "./basics.js";
import { table } from "./table.js";

const shownInACard = 10;
const tones = { "in use": "good", arriving: "info", "given up": "info", "left behind": "warn", outranked: "bad" };

/** Reads the copies within a scope such as { namespace } or { node_id }: those in trouble first, then by name. */
export async function readData(read, scope) {
  const troubled = (copy) => copy.State === "outranked" || copy.Liveness !== "reachable";
  const copies = await read("/v1/caravan/data", { namespace: "*", ...scope });
  return copies.sort((a, b) => troubled(b) - troubled(a) || a.Name.localeCompare(b.Name, "en", { numeric: true }) || b.InCharge - a.InCharge);
}

function users({ Users, Namespace }) {
  return (Users ?? []).map((user) => h("div", link(urls.job(Namespace, user.JobID), user.Name), user.Stopped && " (stopped)"));
}

export function dataTable(copies) {
  return table([
    { title: "Data", kind: "name", cell: (copy) => [h("b", { title: copy.Path }, copy.Name), " ", namespaceTag(copy.Namespace)] },
    { title: "Kind", kind: "minor", cell: (copy) => `${copy.Kind} ${copy.Type}` },
    { title: "Home", kind: "short", cell: (copy) => [link(urls.node(copy.NodeID), copy.NodeName), copy.Liveness !== "reachable" && [" ", badge("bad", copy.Liveness)]] },
    { title: "State", cell: (copy) => badge(tones[copy.State] ?? "quiet", copy.State) },
    { title: "Used by", kind: "minor short", cell: users },
    { title: "Last used", kind: "minor figure", cell: (copy) => (copy.State === "in use" ? "now" : copy.Used ? when(copy.Used) : "never") },
  ], copies, (copy) => copy.ID);
}

/** A card with the first few of some copies, if there are any. */
export function dataCard(copies) {
  return copies.length > 0 && card({ title: "Data", aside: copies.length > shownInACard && link(urls.data, `${number(copies.length)} in all`) },
    dataTable(copies.slice(0, shownInACard)));
}
