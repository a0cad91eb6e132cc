// One job: a heading that stays, over the tab that the address names.

import { stopJob } from "../actions.js";
import { Refusal, path } from "../core/api.js";
import { urls } from "../core/location.js";
import { choices, heading, link, when } from "../parts/basics.js";
import { actionButton } from "../parts/dialog.js";
import { jobBadge } from "../parts/job-list.js";
import { problemList } from "../parts/problems.js";
import * as overview from "./job-overview.js";
import * as versions from "./job-versions.js";
import * as why from "./job-why.js";

const tabs = { "": overview, versions, why };

export const section = "Jobs";
export const title = (params) => params.id;

export async function load(read, params) {
  const { id, namespace = "default", tab = "" } = params;
  const about = (suffix, parameters) => read(path`/v1/job/${id}` + suffix, { namespace, ...parameters });
  const { Jobs: [row] } = await read("/v1/caravan/jobs", { namespace, job: id });
  if (!row) throw new Refusal(404, `there is no job "${id}" in namespace "${namespace}". It may have been purged, or collected after it ended`);
  const [job, problems, content] = await Promise.all([
    about(""), read("/v1/caravan/problems", { namespace, job: id }), tabs[tab].load({ read, about, row, params }),
  ]);
  return { job, row, problems, content };
}

export function draw({ job, row, problems, content }, page) {
  const { tab = "" } = page.params;
  return [
    heading({
      trail: [link(urls.jobs, "Jobs"), job.ParentID && link(urls.job(job.Namespace, job.ParentID), job.ParentID)],
      title: job.ID, badges: jobBadge(row),
      details: [job.Type, `namespace ${job.Namespace}`, `version ${job.Version}`, ["changed ", when(job.SubmitTime)], schedule(job)],
      actions: !job.Stop && actionButton(page.self, stopJob(job, row)),
    }),
    problemList(problems, page.self),
    choices("tabs", "Job", Object.entries(tabs).map(([name, { label }]) => ({
      label, href: urls.job(job.Namespace, job.ID, name), current: name === tab,
    }))),
    tabs[tab].draw(content, job, page),
  ];
}

function schedule({ Periodic }) {
  return Periodic && `runs at ${Periodic.Spec || Periodic.Specs.join(", ")} (${Periodic.TimeZone || "UTC"})`;
}
