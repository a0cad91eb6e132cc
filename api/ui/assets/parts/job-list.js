import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { urls } from "../core/location.js";
import { badge, empty, link, namespaceTag, when } from "./basics.js";
import { cells, liveOnly } from "./states.js";
import { table } from "./table.js";

/** Counts the replicas of a job that have failed and are not replaced yet. */
const downOf = (job) => Object.values(job.Down ?? {}).reduce((sum, count) => sum + count, 0);

/** Each outcome's tone, in the order in which they are listed. */
export const outcomeTones = { live: "info", failed: "bad", "timed out": "bad", "cut short": "warn", stopped: "quiet", succeeded: "good" };

/** Says in a word how a job is doing, from its row in a list. */
export function jobBadge(job) {
  const { failing, unknown, starting } = job.States;
  if (job.Stopped) return badge("quiet", "stopped");
  if (job.LastLaunch) return badge(outcomeTones[job.LastLaunch.Outcome], `last run ${job.LastLaunch.Outcome}`);
  if (job.Launches) return badge("info", "launches jobs");
  if (job.Outcome && job.Outcome !== "live") return badge(outcomeTones[job.Outcome], job.Outcome);
  if (job.Status === "dead") return job.Wanted > 0 ? badge("bad", "down") : badge("quiet", "scaled to 0");
  if (job.Deployment === "failed") return badge("bad", "rollout failed");
  if (failing || job.Down) return badge("bad", "failing");
  if (job.Queued) return badge("warn", "waiting");
  if (job.Deployment === "paused") return badge("warn", "rollout paused");
  if (job.Deployment === "running") return badge("info", "rolling out");
  if (unknown || (job.Type === "service" && job.Running < job.Wanted)) return badge("warn", "degraded");
  if (starting) return badge("info", "starting");
  return badge(job.Status === "running" ? "good" : "info", job.Status);
}

function running(job) {
  if (job.Launches) return number(job.Running);
  return job.Status === "dead" ? "–" : [h("b", number(job.Running)), ` / ${number(job.Wanted)}`];
}

export function jobTable(jobs) {
  const name = (job) => [link(urls.job(job.Namespace, job.ID), job.ID), namespaceTag(job.Namespace)];
  return table([
    { title: "Job", kind: "name", cell: name },
    { title: "Status", cell: jobBadge },
    { title: "Replicas", kind: "minor wide", cell: (job) => cells({ ...liveOnly(job.States), queued: job.Queued, down: downOf(job) }, 20) },
    { title: "Running", kind: "figure", cell: running },
    { title: "Type", kind: "minor figure", cell: (job) => job.Type },
    { title: "Version", kind: "minor figure", cell: (job) => `v${job.Version}` },
    { title: "Changed", kind: "minor figure", cell: (job) => when(job.Submitted) },
  ], jobs, (job) => `${job.Namespace}/${job.ID}`);
}

export const noJobs = () => empty("No jobs yet", "Write one with `agent job init`, and start it with `agent job run FILE`.");
