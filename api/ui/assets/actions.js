// Every change that the dashboard can make. The node checks each role again.

import { Refusal, path, write } from "./core/api.js";
import { h } from "./core/dom.js";
import { bytes, plural, shortID } from "./core/format.js";

const maxCount = 50_000;
const nanosPerMinute = 60e9;

/** Returns a run that sends one write and says that it is done. */
const sending = (done, ...request) => () => write(...request).then(() => done);

const numberField = (label, props) => h("label.entry", label, h("input", { type: "number", required: true, ...props }));

export const scale = (job, group) => ({
  label: "Scale", role: "deploy",
  question: `Scale ${job.ID}.${group.Name}?`,
  consequence: `Its count is ${group.Count} now. When it shrinks, the least healthy allocs stop first.`,
  fields: numberField("Count", { name: "count", value: group.Count, min: group.Scaling?.Min ?? 0, max: group.Scaling?.Max ?? maxCount }),
  async run({ count }) {
    const body = { Target: { Group: group.Name }, Count: Number(count), Message: "scaled in the dashboard" };
    await write("PUT", path`/v1/job/${job.ID}/scale`, { namespace: job.Namespace }, body);
    return `${job.ID}.${group.Name} is scaled to ${count}.`;
  },
});

export const stopJob = (job) => ({
  label: "Stop job", role: "deploy", danger: true,
  question: `Stop ${job.ID}?`,
  consequence: "All of its allocs stop. Its versions are kept for a while, and a revert to one starts it again.",
  run: sending(`${job.ID} is stopping.`, "DELETE", path`/v1/job/${job.ID}`, { namespace: job.Namespace }),
});

export const revert = (job, version) => ({
  label: "Revert", role: "deploy",
  question: `Revert ${job.ID} to version ${version}?`,
  consequence: `Version ${version} is submitted again as a new version, and rolled out in place of version ${job.Version}.`,
  run: sending(`${job.ID} is going back to version ${version}.`, "PUT", path`/v1/job/${job.ID}/revert`, { namespace: job.Namespace },
    { JobID: job.ID, JobVersion: version, EnforcePriorVersion: job.Version }),
});

export const promote = (rollout) => ({
  label: "Promote", role: "deploy", primary: true,
  question: `Promote version ${rollout.JobVersion} of ${rollout.JobID}?`,
  consequence: "The canaries are kept, and the rest of the old allocs are replaced.",
  run: sending("The canaries are promoted.", "PUT", path`/v1/deployment/promote/${rollout.ID}`, { namespace: rollout.Namespace },
    { DeploymentID: rollout.ID, All: true }),
});

export const failRollout = (rollout) => ({
  label: "Fail rollout", role: "deploy", danger: true,
  question: `Fail the rollout of version ${rollout.JobVersion}?`,
  consequence: "No more allocs are replaced. If the job says `auto_revert`, it goes back to its last stable version.",
  run: sending("The rollout is failed.", "PUT", path`/v1/deployment/fail/${rollout.ID}`, { namespace: rollout.Namespace },
    { DeploymentID: rollout.ID }),
});

export const restartAlloc = (alloc) => ({
  label: "Restart", role: "deploy",
  question: `Restart ${alloc.Name}?`,
  consequence: `Its running tasks are stopped and started again on ${alloc.NodeName}. Its files stay.`,
  run: sending(`${alloc.Name} is restarting.`, "PUT", path`/v1/client/allocation/${alloc.ID}/restart`),
});

export const stopAlloc = (alloc) => ({
  label: "Stop alloc", role: "deploy", danger: true,
  question: `Stop ${alloc.Name}?`,
  consequence: `Alloc ${shortID(alloc.ID)} stops, and a new one takes its place, perhaps on another node.`,
  run: sending(`${alloc.Name} is stopping.`, "PUT", path`/v1/allocation/${alloc.ID}/stop`),
});

export const collectAlloc = (alloc) => ({
  label: "Collect", role: "deploy", danger: true,
  question: `Delete the files of ${alloc.Name}?`,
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
  consequence: "The files and logs of all its finished allocs are deleted for good. Live allocs are not touched.",
  async run() {
    const lines = await write("PUT", "/v1/caravan/gc", { node_id: node.ID });
    const events = lines.trim().split("\n").map((line) => JSON.parse(line));
    const { Done, Error } = events.at(-1);
    if (!Done) throw new Refusal(500, Error);
    return `Collected ${plural(events.filter((event) => event.Item).length, "item")} on ${node.Name}, and freed ${bytes(Done.FreedBytes)}.`;
  },
});
