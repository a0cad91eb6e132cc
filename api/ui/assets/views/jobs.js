import { plural } from "../core/format.js";
import { card, empty, heading } from "../parts/basics.js";
import { jobTable, noJobs } from "../parts/job-list.js";
import { filterField, namespaceFilter, pageQuery, pager, readNamespaces } from "../parts/table.js";

export const section = "Jobs";
export const title = () => "Jobs";

export function load(read, params) {
  return Promise.all([read("/v1/caravan/jobs", { namespace: params.namespace ?? "*", ...pageQuery(params) }), readNamespaces(read)]);
}

export function draw([{ Jobs, Total }, namespaces], { params }) {
  const none = params.search ? empty("No job matches", "The filter looks for part of a job's name.") : noJobs();
  return [
    heading({ title: "Jobs", details: ["Those in trouble first"] }),
    card({ key: "jobs", title: plural(Total, "job"), aside: [namespaceFilter(params, namespaces), filterField(params, "Filter jobs")] },
      Total > 0 ? jobTable(Jobs) : none,
      pager(params, Total)),
  ];
}
