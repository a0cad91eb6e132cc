// The jobs, nodes and allocs that a name or the start of an ID fits.

import { withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { allocTable } from "../parts/alloc-list.js";
import { card, empty, heading, link } from "../parts/basics.js";
import { jobTable } from "../parts/job-list.js";
import { nodeBadges, nodesOf } from "../parts/node-tile.js";
import { table } from "../parts/table.js";

const limit = 10;

export const section = "Search";
export const title = () => "Search";

export async function load(read, { search = "" }, status) {
  const [jobs, allocs] = await Promise.all(["jobs", "allocs"].map((list) => read(`/v1/caravan/${list}`, { namespace: "*", search, limit })));
  const text = search.toLowerCase();
  return { jobs, allocs, nodes: nodesOf(status).filter((node) => node.Name.toLowerCase().includes(text) || node.ID.startsWith(text)) };
}

export function draw({ jobs, allocs, nodes }, { params: { search = "" } }) {
  const more = (url, total) => total > limit && link(withQuery(url, { search }), `All ${number(total)}`);
  return [
    heading({ title: `Search for "${search}"` }),
    jobs.Total > 0 && card({ title: "Jobs", aside: more(urls.jobs, jobs.Total) }, jobTable(jobs.Jobs)),
    nodes.length > 0 && card({ title: "Nodes" }, table([
      { title: "Node", kind: "name", cell: (node) => link(urls.node(node.ID), node.Name) },
      { title: "State", kind: "wide", cell: nodeBadges },
      { title: "ID", kind: "mono", cell: (node) => shortID(node.ID) },
    ], nodes, (node) => node.ID)),
    allocs.Total > 0 && card({ title: "Allocs", aside: more(urls.allocs, allocs.Total) }, allocTable(allocs.Allocs)),
    jobs.Total + nodes.length + allocs.Total === 0 &&
      h("section.card", empty("Nothing matches", "Search for part of the name of a job, node or alloc, or for the start of an ID.")),
  ];
}
