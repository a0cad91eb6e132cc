import { h } from "../core/dom.js";
import { number, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { card, empty, link, namespaceTag, tag, when } from "./basics.js";
import { entries, stateBadge } from "./states.js";
import { filterChoices, filterField, namespaceFilter, pageQuery, pager, table } from "./table.js";

/** Reads the page of allocs that the address asks for, within a scope such as { job, namespace }. */
export function readAllocs(read, params, scope) {
  return read("/v1/caravan/allocs", { namespace: params.namespace ?? "*", state: params.state, ...pageQuery(params), ...scope });
}

export function allocTable(allocs, { nodes = true } = {}) {
  const note = (a) => a.Problem ?? a.Cause;
  return table([
    { title: "Alloc", kind: "name", cell: (a) => [link(urls.alloc(a.ID), a.Name), namespaceTag(a.Namespace), a.Canary && tag("canary")] },
    { title: "State", kind: "wide", cell: (a) => h("div.state", stateBadge(a.State), h("span.note.minor", { title: note(a) }, note(a))) },
    nodes && { title: "Node", kind: "short", cell: (a) => link(urls.node(a.NodeID), a.NodeName || shortID(a.NodeID)) },
    { title: "ID", kind: "minor mono", cell: (a) => shortID(a.ID) },
    { title: "Version", kind: "minor figure", cell: (a) => `v${a.Version}` },
    { title: "Restarts", kind: "minor figure", cell: (a) => (a.Restarts ? h("b", number(a.Restarts)) : "–") },
    { title: "Created", kind: "minor figure", cell: (a) => when(a.Created) },
  ], allocs, (a) => a.ID);
}

/** A card with a page of allocs, and the means to narrow the list and to page through it. */
export function allocList(page, params, { title = "Allocs", nodes, namespaces } = {}) {
  const none = params.search || params.state
    ? empty("No alloc matches", "Try another name, ID, node or state.")
    : empty("No allocs", "An alloc appears here as soon as it is placed.");
  return card(
    {
      key: "allocs", title,
      aside: [namespaceFilter(params, namespaces), filterChoices(params, "state", "State", entries(page.States)), filterField(params, "Filter allocs")],
    },
    page.Total > 0 ? allocTable(page.Allocs, { nodes }) : none,
    pager(params, page.Total));
}
