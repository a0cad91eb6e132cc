// One alloc: what it uses, what it writes, and what has happened to it.

import { collectAlloc, restartAlloc, stopAlloc } from "../actions.js";
import { Refusal, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, millis, number, shortID } from "../core/format.js";
import { amended, urls } from "../core/location.js";
import { card, choices, facts, heading, link, notice, tag, when } from "../parts/basics.js";
import { actionButton } from "../parts/dialog.js";
import "../parts/logs.js";
import { isLive, stateBadge } from "../parts/states.js";
import "../parts/usage.js";
import { endNotice, timeline } from "./alloc-timeline.js";
import { Ambiguous } from "./problem.js";

const streams = ["stdout", "stderr"];

export const section = "Allocs";
export const title = (params, data) => data?.row.Name ?? shortID(params.id);

export async function load(read, { id }) {
  const { Allocs, Total } = await read("/v1/caravan/allocs", { namespace: "*", prefix: id, limit: 10 });
  if (Total === 0) throw new Refusal(404, `no alloc has an ID that begins with "${id}". The records of finished allocs are collected after a while`);
  if (Total > 1) throw new Ambiguous(id, "alloc", Total, Allocs.map((a) => ({ href: urls.alloc(a.ID), id: a.ID, name: a.Name })));
  return { row: Allocs[0], alloc: await read(path`/v1/allocation/${Allocs[0].ID}`) };
}

export function draw({ row, alloc }, { self, params }) {
  const actions = isLive(row.State) ? !row.Cause && [restartAlloc(row), stopAlloc(row)] : row.Ended && [collectAlloc(row)];
  const notices = noticesOf(row, alloc);
  return [
    heading({
      trail: [link(urls.jobs, "Jobs"), link(urls.job(row.Namespace, row.JobID), row.JobID)],
      title: row.Name, badges: [stateBadge(row.State), row.Canary && tag("canary")],
      details: [
        h("span.mono", shortID(row.ID)), ["on ", link(urls.node(row.NodeID), row.NodeName || shortID(row.NodeID))],
        `version ${row.Version}`, ["created ", when(row.Created)],
      ],
      actions: actions && actions.map((action) => actionButton(self, action)),
    }),
    notices.length > 0 && h("section.notices", notices),
    h("div.split", { key: row.ID },
      h("div.column", isLive(row.State) && usage(alloc), logs(row, alloc, params)),
      h("div.column", timeline(row, alloc), details(row, alloc))),
  ];
}

function noticesOf(row, alloc) {
  return [
    alloc.ReportAge && notice("warn", `Node ${row.NodeName} does not answer.`,
      `this is its last report, from ${duration(millis(alloc.ReportAge))} ago; the alloc may or may not be running`),
    row.Problem && notice("bad", "Failing.", row.Problem),
    row.Cause && endNotice(row),
  ].filter(Boolean);
}

function usage({ ID, Resources }) {
  return h("alloc-usage", { alloc: ID, cpu: Resources.CPU, memory: Resources.MemoryMB });
}

function logs(row, alloc, params) {
  const tasks = alloc.Job.TaskGroups.find((group) => group.Name === row.Group).Tasks;
  const task = (tasks.find((t) => t.Name === params.task) ?? tasks.find((t) => !t.Lifecycle) ?? tasks[0]).Name;
  const stream = streams.find((name) => name === params.stream) ?? streams[0];
  const picker = (label, parameter, names, chosen) => choices("segments", label,
    names.map((name) => ({ key: name, label: name, href: amended({ [parameter]: name }), current: name === chosen })));
  return card(
    {
      title: "Logs",
      aside: [tasks.length > 1 && picker("Task", "task", tasks.map((t) => t.Name), task), picker("Stream", "stream", streams, stream)],
    },
    h("task-log", {
      key: `${task} ${stream}`, alloc: row.ID, task, stream, live: isLive(row.State) && alloc.TaskStates?.[task]?.State !== "dead",
      tabindex: 0, role: "region", "aria-label": `${stream} of ${task}`,
    }));
}

function details(row, alloc) {
  const other = (id) => id && h("span.mono", link(urls.alloc(id), shortID(id)));
  const ports = (alloc.AllocatedResources?.Shared.Ports ?? []).map((port) => [`Port ${port.Label}`, h("span.mono", `${port.HostIP}:${port.Value}`)]);
  const tasks = Object.entries(alloc.TaskStates ?? {}).map(([name, task]) => [`Task ${name}`, task.Failed ? "failed" : task.State]);
  return card({ title: "Details" }, facts([
    ...tasks, ...ports, ["Restarts", number(row.Restarts)],
    ["Replaces", other(alloc.PreviousAllocation)], ["Replaced by", other(alloc.NextAllocation)], ["ID", h("span.mono", row.ID)],
  ]));
}
