// A job as it is now: its rollout, the health of each replica, and its allocs or the jobs that it launched.

import { scale } from "../actions.js";
import { h } from "../core/dom.js";
import { duration, inZone, mebibytes, megahertz, millis, number, plural, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { allocList, readAllocs } from "../parts/alloc-list.js";
import { badge, card, empty, facts, link, pairsCard, when } from "../parts/basics.js";
import { dataCard, readData } from "../parts/data-list.js";
import { actionButton } from "../parts/dialog.js";
import { jobTable, outcomeTones } from "../parts/job-list.js";
import { cells, entries, inWords, liveOnly, tones } from "../parts/states.js";
import { filterChoices, filterField, pageQuery, pager } from "../parts/table.js";
import { rolloutCard } from "./job-rollout.js";

/** Up to this many replicas are shown by name, and beyond it as cells. */
const mostNamed = 48;

export const label = "Overview";

export async function load({ read, about, row, params }) {
  const namespace = row.Namespace;
  if (row.Launches) return { children: await read("/v1/caravan/jobs", { namespace, parent: row.ID, outcome: params.outcome, ...pageQuery(params) }), row };
  const [rollout, summary, replicas, allocs, data] = await Promise.all([
    about("/deployment"),
    about("/summary"),
    read("/v1/caravan/allocs", { namespace, job: row.ID, state: "live", by: "group", limit: mostNamed }),
    readAllocs(read, params, { namespace, job: row.ID }),
    readData(read, { namespace }),
  ]);
  return { row, rollout, summary: summary.Summary, replicas, allocs, data: data.filter((copy) => copy.Users?.some((user) => user.JobID === row.ID)) };
}

export function draw({ children, row, rollout, summary, replicas, allocs, data }, job, { self, params }) {
  if (children) return [launchTimes(job, row), launched(children, params), pairsCard("Meta", job.Meta)];
  return [
    row.Deployment && rollout && rolloutCard(rollout, self),
    job.TaskGroups.map((group) => groupCard(job, group, replicas, { down: row.Down?.[group.Name], queued: summary[group.Name]?.Queued }, self)),
    dataCard(data),
    allocList(allocs, params),
    pairsCard("Meta", job.Meta),
  ];
}

function launchTimes(job, { Namespace, LastLaunch: last, NextLaunch }) {
  const next = NextLaunch && millis(NextLaunch);
  return (last || next) && card({ title: "Runs" }, facts([
    ["Last result", last && [link(urls.job(Namespace, last.ID), badge(outcomeTones[last.Outcome], last.Outcome)), " launched ", when(last.Submitted)]],
    ["Next launch", next && `${inZone(next, job.Periodic.TimeZone || "UTC")}, in ${duration(next - Date.now())}`],
  ]));
}

function launched({ Jobs, Total, Outcomes = {} }, params) {
  const outcomes = Object.keys(outcomeTones).map((outcome) => [outcome, Outcomes[outcome]]).filter(([, count]) => count > 0);
  const none = params.search || params.outcome
    ? empty("No launch matches", "Try another name or outcome.")
    : empty("None yet", "Each tick or dispatch launches a job of its own.");
  return card({ title: "Launched jobs", aside: [filterChoices(params, "outcome", "Outcome", outcomes), filterField(params, "Filter launches")] },
    Total > 0 ? jobTable(Jobs) : none,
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
