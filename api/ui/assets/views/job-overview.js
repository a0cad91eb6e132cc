// A job as it is now: its rollout, the health of each replica, and its allocs or the jobs that it launched.

import { scale } from "../actions.js";
import { h } from "../core/dom.js";
import { mebibytes, megahertz, number, plural, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { allocList, readAllocs } from "../parts/alloc-list.js";
import { card, empty, pairsCard } from "../parts/basics.js";
import { actionButton } from "../parts/dialog.js";
import { jobTable } from "../parts/job-list.js";
import { cells, entries, inWords, liveOnly, tones } from "../parts/states.js";
import { pageQuery, pager } from "../parts/table.js";
import { rolloutCard } from "./job-rollout.js";

/** Up to this many replicas are shown by name, and beyond it as cells. */
const mostNamed = 48;

export const label = "Overview";

export async function load({ read, about, row, params }) {
  const namespace = row.Namespace;
  if (row.Launches) return { children: await read("/v1/caravan/jobs", { namespace, parent: row.ID, ...pageQuery(params) }) };
  const [rollout, summary, replicas, allocs] = await Promise.all([
    about("/deployment"),
    about("/summary"),
    read("/v1/caravan/allocs", { namespace, job: row.ID, state: "live", by: "group", limit: mostNamed }),
    readAllocs(read, params, { namespace, job: row.ID }),
  ]);
  return { row, rollout, summary: summary.Summary, replicas, allocs };
}

export function draw({ children, row, rollout, summary, replicas, allocs }, job, { self, params }) {
  if (children) return [launched(children, params), pairsCard("Meta", job.Meta)];
  return [
    row.Deployment && rollout && rolloutCard(rollout, self),
    job.TaskGroups.map((group) => groupCard(job, group, replicas, { down: row.Down?.[group.Name], queued: summary[group.Name]?.Queued }, self)),
    allocList(allocs, params),
    pairsCard("Meta", job.Meta),
  ];
}

function launched({ Jobs, Total }, params) {
  return card({ title: "Launched jobs" },
    Total > 0 ? jobTable(Jobs) : empty("None yet", "Each tick or dispatch launches a job of its own."),
    pager(params, Total));
}

/** The missing are a tally of the replicas that have no live alloc. */
function groupCard(job, group, replicas, missing, self) {
  const tally = { ...liveOnly(replicas.By?.[group.Name]), ...missing };
  const scalable = !job.Stop && (job.Type === "service" || job.Type === "batch");
  const why = urls.job(job.Namespace, job.ID, "why");
  const named = replicas.Allocs.filter((alloc) => alloc.Group === group.Name);
  return card(
    {
      key: `group ${group.Name}`, title: [h("span.kind", "Group "), group.Name],
      aside: [h("span.note", inWords(tally) || "nothing is running"), scalable && actionButton(self, scale(job, group))],
    },
    h("div.body.replicas", replicas.Total > mostNamed ? cells(tally, 600) : [
      named.map(replica),
      entries(missing).map(([state, count]) => h("a.replica.missing", { key: state, class: tones[state], href: why },
        h("strong", `${number(count)} ${state}`), h("small", "see why"))),
    ]),
    h("ul.tasks", group.Tasks.map(task)));
}

function replica(alloc) {
  return h("a.replica", { key: alloc.ID, class: tones[alloc.State], href: urls.alloc(alloc.ID), title: alloc.Problem ?? shortID(alloc.ID) },
    h("strong", `#${alloc.Index} `, h("span", alloc.NodeName)),
    h("small", `${alloc.State} · v${alloc.Version}${alloc.Canary ? " canary" : ""}`));
}

function task({ Name, Driver, Config, Resources }) {
  const cpu = Resources.Cores ? plural(Resources.Cores, "core") : megahertz(Resources.CPU);
  return h("li", h("strong", Name), h("span", Driver), h("span.mono", String(Config?.image ?? Config?.command ?? "")),
    h("span.figure", `${cpu} · ${mebibytes(Resources.MemoryMB)}`));
}
