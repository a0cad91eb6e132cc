import { h } from "../core/dom.js";

const circle = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";

const shapes = {
  good: `${circle}M5.5 8.2l1.8 1.8 3.2-3.7`,
  info: `${circle}M8 7.5V11M8 5.2v.01`,
  warn: "M8 2.2l6.3 11.1H1.7zM8 6.7v2.8M8 11.3v.01",
  bad: `${circle}M8 4.8v3.7M8 11v.01`,
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.4 10.4l3.1 3.1",
  theme: `${circle}M8 1.75v12.5M8 5.5l2.9-2.9M8 9l5-5M8 12.5l6-6`,
  leave: "M6.5 2.5h-3v11h3M10.5 5l3 3-3 3M13.5 8h-7",
};

/** A line drawing in the colour of the text around it. */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: shapes[name] ?? shapes.info }));
}
