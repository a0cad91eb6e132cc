// Which view an address shows. A view has a title(params), a load(read, params, status) that returns its data,
// and a draw(data, page) that describes it. Its section is the part of the navigation that it belongs to.

import { Refusal } from "./core/api.js";
import { query } from "./core/location.js";
import * as alloc from "./views/alloc.js";
import * as allocs from "./views/allocs.js";
import * as cluster from "./views/cluster.js";
import * as data from "./views/data.js";
import * as job from "./views/job.js";
import * as jobs from "./views/jobs.js";
import * as node from "./views/node.js";
import * as search from "./views/search.js";

const routes = [
  [/^\/ui$/, cluster],
  [/^\/ui\/(?:nodes|clients)\/(?<id>[^/]+)$/, node],
  [/^\/ui\/jobs$/, jobs],
  [/^\/ui\/jobs\/(?<id>[^/]+?)(?:@(?<namespace>[^/@]+))?(?:\/(?<tab>versions|why))?$/, job],
  [/^\/ui\/allocations$/, allocs],
  [/^\/ui\/allocations\/(?<id>[^/]+)$/, alloc],
  [/^\/ui\/data$/, data],
  [/^\/ui\/search$/, search],
];

const nowhere = {
  title: () => "Not found",
  load: () => Promise.reject(new Refusal(404, "the dashboard has no page at this address")),
};

/** Returns the view at the present address, and its parameters from both the path and the query. */
export function currentRoute() {
  const path = location.pathname;
  for (const [pattern, view] of routes) {
    const match = pattern.exec(path.replace(/\/$/, ""));
    if (!match) continue;
    const parts = Object.entries(match.groups ?? {}).map(([name, part]) => [name, part && unescaped(part)]);
    return { path, view, params: { ...query(), ...Object.fromEntries(parts) } };
  }
  return { path, view: nowhere, params: {} };
}

function unescaped(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // not UTF-8, so it names nothing, as its view will say
  }
}
