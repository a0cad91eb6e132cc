import { plural } from "../core/format.js";
import { allocList, readAllocs } from "../parts/alloc-list.js";
import { heading } from "../parts/basics.js";
import { readNamespaces } from "../parts/table.js";

export const section = "Allocs";
export const title = () => "Allocs";

export const load = (read, params) => Promise.all([readAllocs(read, params), readNamespaces(read)]);

export function draw([page, namespaces], { params }) {
  return [
    heading({ title: "Allocs", details: ["On all nodes: live ones by name, then the latest to end"] }),
    allocList(page, params, { title: plural(page.Total, "alloc"), namespaces }),
  ];
}
