// One alloc: what it uses, what it writes, and what has happened to it.

import { collectAlloc, restartAlloc, stopAlloc } from "../actions.js";
import { Refusal, path, request } from "../core/api.js";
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
  const [row] = Allocs;
  const alloc = await read(path`/v1/allocation/${row.ID}`);
  return { row, alloc, collected: row.Ended && !alloc.ReportAge && await lacksFiles(row, tasksOf(row, alloc)[0].Name) };
}

/** Asks for none of a log, which even a read-only session may, and which is refused if there are no files. */
async function lacksFiles(row, task) {
  const signal = AbortSignal.timeout(2_000);
  return request(path`/v1/client/fs/logs/${row.ID}`, { task, type: "stdout", origin: "end", plain: true }, { signal })
    .then((response) => response.text().then(() => false))
    .catch((error) => error.status === 404 && error.message.includes("files"));
}

function actionsOf({ row, alloc, collected }) {
  const away = alloc.ReportAge && `Node ${row.NodeName} does not answer, and only it can do this.`;
  if (!isLive(row.State)) return row.Ended ? [collectAlloc(row, away || (collected && "It has no files left."))] : [];
  const runs = Object.values(alloc.TaskStates ?? {}).some((task) => task.State === "running");
  return row.Cause ? [] : [restartAlloc(row, away || (!runs && "None of its tasks is running.")), stopAlloc(row)];
}

export function draw(data, { self, params }) {
  const { row, alloc } = data;
  const notices = noticesOf(row, alloc);
  return [
    heading({
      trail: [link(urls.jobs, "Jobs"), link(urls.job(row.Namespace, row.JobID), row.JobID)],
      title: row.Name, badges: [stateBadge(row.State), row.Canary && tag("canary")],
      details: [
        h("span.mono", shortID(row.ID)), ["on ", link(urls.node(row.NodeID), row.NodeName || shortID(row.NodeID))],
        `namespace ${row.Namespace}`, `version ${row.Version}`, ["created ", when(row.Created)],
      ],
      actions: actionsOf(data).map((action) => actionButton(self, action)),
    }),
    h("div.split", { key: row.ID },
      h("div.column", usage(row, alloc), logs(row, alloc, params)),
      h("div.column", notices.length > 0 && h("section.notices", notices), timeline(row, alloc), details(row, alloc))),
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

function usage(row, { ID, Resources }) {
  return h("alloc-usage", { alloc: ID, cpu: Resources.CPU, memory: Resources.MemoryMB, live: isLive(row.State) });
}

const tasksOf = (row, alloc) => alloc.Job.TaskGroups.find((group) => group.Name === row.Group).Tasks;

/** The log that the view opened on. It is kept, so that a failure does not take away what is being read. */
let opened = {};

/** Returns the errors of the task that failed, or else the output of one that runs, a main one if it can. */
function firstLog(tasks, states) {
  const inTrouble = ({ Failed, State, Restarts } = {}) => Failed || (State === "pending" && Restarts > 0);
  const mainFirst = tasks.toSorted((a, b) => Boolean(a.Lifecycle) - Boolean(b.Lifecycle)).map((t) => t.Name);
  const failed = mainFirst.find((name) => inTrouble(states[name]));
  if (failed) return { task: failed, stream: "stderr" };
  return { task: mainFirst.find((name) => states[name]?.State === "running") ?? mainFirst[0], stream: "stdout" };
}

function logs(row, alloc, params) {
  const tasks = tasksOf(row, alloc);
  if (opened.id !== row.ID || !document.querySelector("task-log")) opened = { id: row.ID, ...firstLog(tasks, alloc.TaskStates ?? {}) };
  const task = tasks.find((t) => t.Name === params.task)?.Name ?? opened.task;
  const stream = streams.find((name) => name === params.stream) ?? opened.stream;
  const picker = (label, parameter, names, chosen) => choices("segments", label,
    names.map((name) => ({ key: name, label: name, href: amended({ [parameter]: name }), current: name === chosen })));
  return card(
    {
      title: "Logs",
      aside: [tasks.length > 1 && picker("Task", "task", tasks.map((t) => t.Name), task), picker("Stream", "stream", streams, stream)],
    },
    h("task-log", {
      key: `${task} ${stream}`, alloc: row.ID, task, stream, live: isLive(row.State) && alloc.TaskStates?.[task]?.State !== "dead",
      started: alloc.TaskStates?.[task]?.StartedAt, tabindex: 0, role: "region", "aria-label": `${stream} of ${task}`,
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
