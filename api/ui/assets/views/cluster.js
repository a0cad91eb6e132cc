// The cluster at a glance: its totals, what needs attention, a tile for each node, and the first few jobs.

import { h } from "../core/dom.js";
import { bytes, number, plural } from "../core/format.js";
import { urls } from "../core/location.js";
import { badge, card, heading, link, meter } from "../parts/basics.js";
import { jobTable, noJobs } from "../parts/job-list.js";
import { isSilent, nodeTile, nodesOf, reservations, worstFirst } from "../parts/node-tile.js";
import { problemList } from "../parts/problems.js";
import { inWords, liveOnly, total } from "../parts/states.js";
import { reservationStat, stat } from "../parts/stats.js";
import { table } from "../parts/table.js";

const jobsShown = 10;

export const section = "Cluster";
export const title = () => "Cluster";

export async function load(read) {
  const [allocs, jobs] = await Promise.all([
    read("/v1/caravan/allocs", { namespace: "*", by: "node", limit: 1 }),
    read("/v1/caravan/jobs", { namespace: "*", limit: jobsShown }),
  ]);
  return { allocs, jobs };
}

export function draw({ allocs, jobs }, { status, self }) {
  const nodes = nodesOf(status);
  return [
    heading({ title: "Cluster", badges: verdict(status, nodes), details: [status.Acknowledged > 0 && `${plural(status.Acknowledged, "problem")} acknowledged`] }),
    totals(nodes, status, liveOnly(allocs.States)),
    problemList(status.Attention, self, status.AttentionTotal),
    status.Moves?.length > 0 && card({ title: "Data on the move" }, moveTable(status.Moves)),
    h("section.tiles", { "aria-label": "Nodes" }, worstFirst(nodes).map((node) => nodeTile(node, allocs.By?.[node.ID], node === status.Node))),
    card({ title: "Jobs", aside: jobs.Total > jobsShown && link(urls.jobs, `All ${number(jobs.Total)} jobs`) },
      jobs.Total > 0 ? jobTable(jobs.Jobs) : noJobs()),
  ];
}

function moveTable(moves) {
  return table([
    { title: "Alloc", cell: (move) => link(urls.alloc(move.Alloc), move.Name) },
    { title: "Nodes", cell: (move) => `${move.From} to ${move.To}` },
    { title: "Progress", cell: (move) => meter(`The data of ${move.Name}`, move.Total > 0 ? move.Bytes / move.Total : 0) },
    { title: "Copied", cell: (move) => move.Final ? "the last changes" : `${bytes(move.Bytes)} of ${bytes(move.Total)}` },
  ], moves, (move) => move.Alloc);
}

function verdict(status, nodes) {
  if (status.AttentionTotal > 0) return badge("warn", "needs attention");
  const busy = nodes.filter((node) => node.Pressure === "busy").length;
  return busy > 0 ? badge("info", `${plural(busy, "node")} busy`) : badge("good", "all is well");
}

function totals(nodes, status, live) {
  const reached = nodes.filter((node) => !isSilent(node));
  const [cpu, memory] = reservations(reached);
  const silent = nodes.length - reached.length;
  return h("section.stats", { "aria-label": "Totals" },
    stat("Nodes", number(nodes.length), silent ? `${number(silent)} not answering` : "all reachable"),
    stat("Jobs", number(status.JobsTotal), status.WaitingTotal ? `${plural(status.WaitingTotal, "group")} waiting` : "nothing waiting"),
    stat("Live allocs", number(total(live)), inWords(live) || "none"),
    reservationStat(cpu), reservationStat(memory));
}
