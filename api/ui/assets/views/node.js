// One node: its conditions, what is reserved on it, its allocs, and what it is.

import { collectNode, drain, reopen } from "../actions.js";
import { Refusal, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, capitalized, duration, millis, number, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { allocList, readAllocs } from "../parts/alloc-list.js";
import { card, empty, facts, heading, link, notice, pairsCard, tag, when } from "../parts/basics.js";
import { dataCard, readData } from "../parts/data-list.js";
import { actionButton } from "../parts/dialog.js";
import { conditionTone, isSilent, nodeBadges, nodesOf, reservations, silenceTone } from "../parts/node-tile.js";
import "../parts/node-usage.js";
import { liveOnly, total } from "../parts/states.js";
import { reservationStat, stat } from "../parts/stats.js";
import { readNamespaces } from "../parts/table.js";
import { Ambiguous } from "./problem.js";

export const section = "Cluster";
export const title = (params, data) => data?.node.Name ?? params.id;

export async function load(read, params, status) {
  const node = find(nodesOf(status), params.id);
  const [record, allocs, { States }, data, namespaces] = await Promise.all([
    read(path`/v1/node/${node.ID}`),
    readAllocs(read, params, { node: node.ID }),
    read("/v1/caravan/allocs", { namespace: "*", node: node.ID, limit: 1 }), // as its tile counts them, whatever the filters
    readData(read, { node_id: node.ID }),
    readNamespaces(read),
  ]);
  return { node, record, allocs, live: liveOnly(States), data, namespaces };
}

/** Finds a node by its name, or by the start of its ID. */
function find(nodes, id) {
  const named = nodes.filter((node) => node.Name === id);
  const found = named.length > 0 ? named : nodes.filter((node) => node.ID.startsWith(id));
  if (found.length === 1) return found[0];
  if (found.length === 0) throw new Refusal(404, `no node has the name or ID "${id}". It may have left the cluster and been forgotten`);
  throw new Ambiguous(id, "node", found.length, found.map((node) => ({ href: urls.node(node.ID), id: node.ID, name: node.Name })));
}

export function draw({ node, record, allocs, live, data, namespaces }, { status, self, params }) {
  const actions = [!isSilent(node) && collectNode(node), !node.Eligible && reopen(node), !node.Draining && drain(node)];
  const notices = noticesOf(node, record);
  return [
    heading({
      trail: [link(urls.cluster, "Cluster")], title: node.Name,
      badges: [nodeBadges(node), node === status.Node && tag("this node")],
      details: [h("span.mono", shortID(node.ID)), node.Datacenter, node.Address, ["started ", when(node.Started)]],
      actions: actions.filter(Boolean).map((action) => actionButton(self, action)),
    }),
    notices.length > 0 && h("section.notices", { "aria-label": "Conditions" }, notices),
    h("section.stats", { "aria-label": "Totals" },
      stat("Live allocs", number(total(live)), takesWork(node) ? "takes new work" : "takes no new work"),
      stat("GC backlog", number(node.GCBacklog), node.GCBacklog ? "being deleted" : "no deletion is behind"),
      reservations([node]).map(reservationStat)),
    !isSilent(node) && h("node-usage", { key: node.ID, node: node.ID, admin: self.Role === "admin" }),
    dataCard(data),
    allocList(allocs, params, { nodes: false, namespaces }),
    h("div.halves",
      h("div.column", about(node, record), events(record.Events), pairsCard("Meta", record.Meta)),
      h("div.column", pairsCard("Attributes", record.Attributes))),
  ];
}

const takesWork = (node) => node.Eligible && !isSilent(node) && node.Pressure !== "critical";

function noticesOf(node, { DrainStrategy }) {
  const deadline = DrainStrategy && millis(DrainStrategy.ForceDeadline) - Date.now();
  return [
    isSilent(node) && notice(silenceTone(node), "This node does not answer.",
      `it was last heard ${duration(millis(node.ReportAge))} ago, and all that is shown here is from then`,
      `if it is gone for good, run \`agent node forget ${node.Name}\``),
    DrainStrategy && notice("info", "Draining.", deadline > 0 && `allocs that are left in ${duration(deadline)} will be stopped`),
    ...(isSilent(node) ? [] : node.Conditions).map((c) =>
      notice(conditionTone(c), capitalized(c.Code.replace(/[-_]/g, " ")), `${c.Cause} (raised ${ago(millis(c.Since))})`, c.Remedy)),
  ].filter(Boolean);
}

function about(node, record) {
  const drivers = Object.entries(record.Drivers)
    .map(([name, driver]) => [`Driver ${name}`, driver.Healthy ? "healthy" : driver.HealthDescription || "not found"]);
  return card({ title: "Details" }, facts([
    ["ID", h("span.mono", node.ID)], ["Version", node.Version], ["Pool", record.NodePool], ["Class", record.NodeClass],
    ["On the roster", node.OnRoster ? "yes" : "not yet"], ["Reached through", node.Relay], ...drivers,
  ]));
}

function events(list) {
  return card({ title: "Events" }, list.length === 0 ? empty("No events") : h("ol.timeline", list.toReversed().map((event) =>
    h("li.quiet", h("div", h("strong", event.Subsystem), when(event.Timestamp)), h("p", event.Message)))));
}
