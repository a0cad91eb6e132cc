// The address says all that a view shows, so each can be bookmarked, shared and gone back to.

import { path, withQuery } from "./api.js";

/** The address of each view. Those of jobs and allocs are the ones that Nomad's own tools print. */
export const urls = {
  cluster: "/ui/",
  jobs: "/ui/jobs",
  allocs: "/ui/allocations",
  search: (search) => withQuery("/ui/search", { search }),
  node: (id) => path`/ui/nodes/${id}`,
  alloc: (id) => path`/ui/allocations/${id}`,
  job: (namespace, id, tab) => path`/ui/jobs/${id}@${namespace}` + (tab ? `/${tab}` : ""),
};

/** Returns the parameters of the present address. */
export function query() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** Returns the present address with some parameters changed. */
export function amended(changes) {
  return withQuery(location.pathname, { ...query(), ...changes });
}

/** Goes to an address without loading the page again. */
export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  refresh();
}

/** Has the view read its data now. */
export function refresh() {
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Calls back whenever the address changes, and keeps plain clicks on links within the page. */
export function onNavigate(callback) {
  addEventListener("popstate", callback);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/ui/']");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href, { replace: link.href === location.href });
  });
}
