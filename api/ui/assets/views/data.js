import { number } from "../core/format.js";
import { card, empty, heading } from "../parts/basics.js";
import { dataTable, readData } from "../parts/data-list.js";
import { filterField, namespaceFilter, pageQuery, pager, readNamespaces } from "../parts/table.js";

export const section = "Data";
export const title = () => "Data";

export const load = (read, { namespace = "*" }) => Promise.all([readData(read, { namespace }), readNamespaces(read)]);

export function draw([all, namespaces], { params }) {
  const { search = "", offset, limit } = pageQuery(params);
  const names = (copy) => [copy.Name, copy.NodeName, ...(copy.Users ?? []).map((user) => user.Name)];
  const copies = all.filter((copy) => names(copy).some((name) => name.toLowerCase().includes(search.toLowerCase())));
  const none = search
    ? empty("No data matches", "The filter looks for part of the name of the data, its node or a job that uses it.")
    : empty("No data", "Volumes, sticky disks and paths that jobs write to appear here, each with the node that has it.");
  return [
    heading({ title: "Data", details: ["Work runs where its data is, and waits while that node is away"] }),
    card({ key: "data", title: `${number(copies.length)} in all`, aside: [namespaceFilter(params, namespaces), filterField(params, "Filter data")] },
      copies.length > 0 ? dataTable(copies.slice(offset, offset + limit)) : none,
      pager(params, copies.length)),
  ];
}
