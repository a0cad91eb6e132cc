import { plural } from "../core/format.js";
import { card, empty, heading } from "../parts/basics.js";
import { jobTable, noJobs } from "../parts/job-list.js";
import { filterField, pageQuery, pager } from "../parts/table.js";

export const section = "Jobs";
export const title = () => "Jobs";

export const load = (read, params) => read("/v1/caravan/jobs", { namespace: "*", ...pageQuery(params) });

export function draw({ Jobs, Total }, { params }) {
  const none = params.search ? empty("No job matches", "The filter looks for part of a job's name.") : noJobs();
  return [
    heading({ title: "Jobs", details: ["In all namespaces, those in trouble first"] }),
    card({ key: "jobs", title: plural(Total, "job"), aside: filterField(params, "Filter jobs") },
      Total > 0 ? jobTable(Jobs) : none,
      pager(params, Total)),
  ];
}
