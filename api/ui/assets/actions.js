// Every change that the dashboard can make. The node checks each role again.

import { collect, path, reader, write } from "./core/api.js";
import { h } from "./core/dom.js";
import { bytes, plural, qualified, shortID } from "./core/format.js";

const maxCount = 50_000;
const nanosPerMinute = 60e9;

/** Returns a run that sends one write and says that it is done. */
const sending = (done, ...request) => () => write(...request).then(() => done);

const numberField = (label, props) => h("label.entry", label, h("input", { type: "number", required: true, ...props }));

const jobName = (job) => qualified(job.ID, job.Namespace);
const allocName = (alloc) => qualified(alloc.Name, alloc.Namespace);

const stepWords = { stop: "will stop", replace: "will be replaced", update: "will be updated in place", start: "will start" };

/** Returns, as sentences, the plan for a change to a job. */
async function planned(job, change) {
  const read = reader(new AbortController().signal);
  const { Steps, Counts, Unplaced } = (await read("/v1/caravan/jobs", { namespace: job.Namespace, job: job.ID, forecast: change })).Forecast;
  const before = Object.fromEntries(job.TaskGroups.map((group) => [group.Name, group.Count]));
  const lines = [
    ...Object.keys({ ...before, ...Counts }).filter((group) => before[group] !== Counts[group])
      .map((group) => `The count of group ${group} goes from ${before[group] ?? 0} to ${Counts[group] ?? 0}.`),
    ...Object.entries(stepWords).filter(([step]) => Steps[step]).map(([step, words]) => `${plural(Steps[step], "alloc")} ${words}.`),
    ...(Unplaced ? [`${plural(Unplaced, "alloc")} cannot be placed, and will wait.`] : []),
  ];
  return lines.length > 0 ? lines : ["No alloc will start or stop."];
}

/** Says what some items of garbage are. */
export function garbageInWords(items) {
  const others = items.filter((item) => item.Kind !== "alloc");
  const folders = items.length - others.length;
  return [
    folders > 0 && `the files of ${plural(folders, "ended alloc")}`,
    ...others.slice(0, 5).map((item) => item.Name + (item.Bytes ? ` (${bytes(item.Bytes)})` : "")),
    others.length > 5 && `${others.length - 5} more that the drivers have left`,
  ].filter(Boolean);
}

export const scale = (job, group) => ({
  label: "Scale", role: "deploy",
  question: `Scale ${qualified(`${job.ID}.${group.Name}`, job.Namespace)}?`,
  consequence: `Its count is ${group.Count} now. When it shrinks, the least healthy allocs stop first.`,
  fields: numberField("Count", { name: "count", value: group.Count, min: group.Scaling?.Min ?? 0, max: group.Scaling?.Max ?? maxCount }),
  async run({ count }) {
    const body = { Target: { Group: group.Name }, Count: Number(count), Message: "scaled in the dashboard" };
    await write("PUT", path`/v1/job/${job.ID}/scale`, { namespace: job.Namespace }, body);
    return `${job.ID}.${group.Name} is scaled to ${count}.`;
  },
});

export const stopJob = (job, row) => ({
  label: "Stop job", role: "deploy", danger: true,
  question: `Stop ${jobName(job)}?`,
  consequence: "Its data is kept, and for a while its versions are: a revert to one starts it again.",
  foresee: async () => (row.Launches
    ? ["It will launch no more jobs.", ...(row.Running ? [`${plural(row.Running, "job")} that it has launched will go on; each can be stopped on its own page.`] : [])]
    : planned(job, "stop")),
  run: sending(`${job.ID} is stopping.`, "DELETE", path`/v1/job/${job.ID}`, { namespace: job.Namespace }),
});

export const revert = (job, version) => ({
  label: "Revert", role: "deploy",
  question: `Revert ${jobName(job)} to version ${version}?`,
  consequence: `Version ${version} is submitted again as a new version, and rolled out in place of version ${job.Version}.`,
  foresee: () => planned(job, String(version)),
  run: sending(`${job.ID} is going back to version ${version}.`, "PUT", path`/v1/job/${job.ID}/revert`, { namespace: job.Namespace },
    { JobID: job.ID, JobVersion: version, EnforcePriorVersion: job.Version }),
});

export const promote = (rollout) => ({
  label: "Promote", role: "deploy", primary: true,
  question: `Promote version ${rollout.JobVersion} of ${qualified(rollout.JobID, rollout.Namespace)}?`,
  consequence: "The canaries are kept, and the rest of the old allocs are replaced.",
  run: sending("The canaries are promoted.", "PUT", path`/v1/deployment/promote/${rollout.ID}`, { namespace: rollout.Namespace },
    { DeploymentID: rollout.ID, All: true }),
});

export const failRollout = (rollout) => ({
  label: "Fail rollout", role: "deploy", danger: true,
  question: `Fail the rollout of version ${rollout.JobVersion} of ${qualified(rollout.JobID, rollout.Namespace)}?`,
  consequence: "No more allocs are replaced. If the job says `auto_revert`, it goes back to its last stable version.",
  run: sending("The rollout is failed.", "PUT", path`/v1/deployment/fail/${rollout.ID}`, { namespace: rollout.Namespace },
    { DeploymentID: rollout.ID }),
});

export const restartAlloc = (alloc, unavailable) => ({
  label: "Restart", role: "deploy", unavailable,
  question: `Restart ${allocName(alloc)}?`,
  consequence: `Its running tasks are stopped and started again on ${alloc.NodeName}. Its files stay.`,
  run: sending(`${alloc.Name} is restarting.`, "PUT", path`/v1/client/allocation/${alloc.ID}/restart`),
});

export const stopAlloc = (alloc) => ({
  label: "Stop alloc", role: "deploy", danger: true,
  question: `Stop ${allocName(alloc)}?`,
  consequence: `Alloc ${shortID(alloc.ID)} stops, and a new one takes its place, perhaps on another node.`,
  run: sending(`${alloc.Name} is stopping.`, "PUT", path`/v1/allocation/${alloc.ID}/stop`),
});

export const collectAlloc = (alloc, unavailable) => ({
  label: "Collect", role: "deploy", danger: true, unavailable,
  question: `Delete the files of ${allocName(alloc)}?`,
  consequence: "Its folder and its logs are deleted for good.",
  run: sending(`The files of ${alloc.Name} are collected.`, "PUT", path`/v1/client/allocation/${alloc.ID}/gc`),
});

export const drain = (node) => ({
  label: "Drain", role: "admin", danger: true,
  question: `Drain ${node.Name}?`,
  consequence: "It takes no new work, and its allocs move to other nodes. Those that are left at the deadline are stopped.",
  fields: numberField("Deadline in minutes", { name: "minutes", value: 60, min: 1, max: 100_000 }),
  async run({ minutes }) {
    await write("PUT", path`/v1/node/${node.ID}/drain`, {}, { DrainSpec: { Deadline: minutes * nanosPerMinute } });
    return `${node.Name} is draining.`;
  },
});

export const reopen = (node) => ({
  label: node.Draining ? "End drain" : "Make eligible", role: "admin",
  question: `Let ${node.Name} take work again?`,
  consequence: "New allocs may be placed on it. Those that have moved away do not come back.",
  run: node.Draining
    ? sending(`The drain of ${node.Name} has ended.`, "PUT", path`/v1/node/${node.ID}/drain`, {}, { MarkEligible: true })
    : sending(`${node.Name} is eligible.`, "PUT", path`/v1/node/${node.ID}/eligibility`, {}, { Eligibility: "eligible" }),
});

export const collectNode = (node) => ({
  label: "Collect", role: "admin",
  question: `Collect garbage on ${node.Name}?`,
  consequence: "What is collected is deleted for good, logs included. Live allocs and data are not touched.",
  async foresee() {
    const { items } = await collect(node.ID, true);
    return items.length > 0 ? garbageInWords(items).map((words) => `It deletes ${words}.`) : ["There is nothing to collect."];
  },
  async run() {
    const { items, freed } = await collect(node.ID, false);
    return `Collected ${plural(items.length, "item")} on ${node.Name}, and freed ${bytes(freed)}.`;
  },
});

export const acknowledge = (problem) => ({
  label: "Acknowledge", role: problem.Namespace ? "deploy" : "admin", danger: problem.Code === "write-lost",
  question: `Acknowledge this problem of ${problem.Subject}?`,
  consequence: problem.Code === "write-lost"
    ? "The value that lost is deleted for good."
    : "It stops asking for attention, on every node. If it happens again, that is a new problem.",
  run: sending("The problem is acknowledged.", "PUT", path`/v1/caravan/problem/${problem.ID}/acknowledge`, { namespace: problem.Namespace }),
});
