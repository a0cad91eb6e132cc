// Lists come a page at a time, so their cost does not grow with the cluster.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { amended, go } from "../core/location.js";
import { choices } from "./basics.js";
import { icon } from "./icons.js";

const pageSize = 50;

const pageNumber = (params) => (/^[1-9]\d{0,8}$/.test(params.page) ? Number(params.page) : 1);

/** Returns the API's parameters for the page and the search that the address asks for. */
export function pageQuery(params) {
  return { search: params.search, offset: (pageNumber(params) - 1) * pageSize, limit: pageSize };
}

/** A column is { title, cell(row), kind }. The kind is its classes: "minor" ones are left out on a phone. */
export function table(columns, rows, key) {
  columns = columns.filter(Boolean);
  return h("table",
    h("thead", h("tr", columns.map((c) => h("th", { scope: "col", class: c.kind }, c.title)))),
    h("tbody", rows.map((row) => h("tr", { key: key(row) }, columns.map((c) => h("td", { class: c.kind }, c.cell(row)))))));
}

export function pager(params, total) {
  const [page, last] = [pageNumber(params), Math.max(1, Math.ceil(total / pageSize))];
  if (page === 1 && last === 1) return null;
  const step = (label, to) => h("button", {
    key: label,
    "aria-disabled": String(to < 1 || to > last),
    onclick: () => to >= 1 && to <= last && go(amended({ page: to > 1 && to })),
  }, label);
  const range = `${number((page - 1) * pageSize + 1)}–${number(Math.min(page * pageSize, total))} of ${number(total)}`;
  return h("nav.pager", { "aria-label": "Pages" },
    h("span", page > last ? "The list ends before this page" : range),
    step("Previous", Math.min(page - 1, last)), step("Next", page + 1));
}

/** Links that narrow the list to one value of a parameter. Each value is [name, count]; the counts may be left out. */
export function filterChoices(params, parameter, label, values) {
  const choice = (value, name, count) => ({
    key: name, href: amended({ [parameter]: value, page: null }), current: params[parameter] === value,
    label: [name, count >= 0 && h("small", number(count))],
  });
  const all = values.reduce((sum, [, count]) => sum + count, 0);
  return choices("segments", label, [choice(undefined, "all", all), values.map(([name, count]) => choice(name, name, count))].flat());
}

/** Reads the names of the namespaces, for namespaceFilter. */
export const readNamespaces = async (read) => (await read("/v1/namespaces")).map((namespace) => namespace.Name);

export const namespaceFilter = (params, names = []) => names.length > 1 && filterChoices(params, "namespace", "Namespace", names.map((name) => [name]));

/** A field that narrows the list as one types. */
export function filterField(params, label) {
  return h("label.field", icon("search"), h("input", {
    type: "search", name: "filter", placeholder: label, "aria-label": label, autocomplete: "off", maxlength: 200, value: params.search ?? "",
    oninput: (event) => go(amended({ search: event.target.value.trim(), page: null }), { replace: true }),
  }));
}
