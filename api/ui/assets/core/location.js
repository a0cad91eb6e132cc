// The address says all that a view shows, so each can be bookmarked, shared and gone back to.

import { path, withQuery } from "./api.js";

/** The address of each view. Those of jobs and allocs are the ones that Nomad's own tools print. */
export const urls = {
  cluster: "/ui/",
  jobs: "/ui/jobs",
  allocs: "/ui/allocations",
  data: "/ui/data",
  search: (search) => withQuery("/ui/search", { search }),
  node: (id) => path`/ui/nodes/${id}`,
  alloc: (id, log) => withQuery(path`/ui/allocations/${id}`, log),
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

/** Goes to an address without loading the page again. Another view, or another page of a list, starts at its top. */
export function go(url, { replace = false } = {}) {
  const to = new URL(url, location.href);
  const turned = to.pathname !== location.pathname || (!replace && to.searchParams.get("page") !== (query().page ?? null));
  keepPlace();
  history[replace ? "replaceState" : "pushState"]({ scroll: turned ? 0 : scrollY }, "", url);
  dispatchEvent(new PopStateEvent("popstate", { state: turned ? history.state : null }));
}

/** Has the view read its data now. */
export function refresh() {
  dispatchEvent(new PopStateEvent("popstate"));
}

// The browser would restore a place before the view has its data, when the page is too short to have that place.
// So each entry of the history keeps its own, which is owed from the arrival at the entry until its view is drawn.
let owedPlace = history.state?.scroll;

function keepPlace() {
  if (owedPlace === undefined) history.replaceState({ scroll: scrollY }, "");
}

/** Scrolls to where the user was at this address, if that is still to be done. Call it once the view is drawn. */
export function restorePlace() {
  if (owedPlace !== undefined) scrollTo(0, owedPlace);
  owedPlace = undefined;
}

/** Calls back whenever the address changes, and keeps plain clicks on links within the page. */
export function onNavigate(callback) {
  history.scrollRestoration = "manual";
  let settling;
  addEventListener("scroll", () => {
    clearTimeout(settling);
    settling = setTimeout(keepPlace, 100); // browsers limit how often the history may be written
  });
  addEventListener("popstate", ({ state, isTrusted }) => {
    if (state || isTrusted) owedPlace = state?.scroll ?? 0;
    callback();
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/ui/']");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href, { replace: link.href === location.href });
  });
}
