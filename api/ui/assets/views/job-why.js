// The answers of `agent job why`: what waits, what moved and what ended, and for what reason.

import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, plural, sentence, shortID } from "../core/format.js";
import { urls } from "../core/location.js";
import { badge, card, link, notice, prose } from "../parts/basics.js";
import { pressureTones } from "../parts/node-tile.js";
import { tones } from "../parts/states.js";
import { table } from "../parts/table.js";

const mostAllocs = 100;
const statusTones = { ...tones, pending: "info", running: "good" };

export const label = "Why";

export const load = ({ read, row }) => read(path`/v1/caravan/job/${row.ID}/why`, { namespace: row.Namespace });

const nodeColumn = { title: "Node", kind: "name", cell: (row) => link(urls.node(row.Node), row.Node) };
const reasonColumn = (reason) => ({ title: "Why", kind: "wide text", cell: (row) => prose(sentence(reason(row))) });

export function draw({ Summary, Unplaced, PassedOver, Allocs, AllocsTotal }) {
  return [
    h("section.notices", notice("info", null, Summary)),
    Unplaced?.map(unplaced),
    PassedOver?.length > 0 && card({ title: "Nodes that are passed over" }, table([
      nodeColumn,
      { title: "Pressure", cell: (node) => badge(pressureTones[node.Pressure], node.Pressure) },
      reasonColumn((node) => node.Reason),
    ], PassedOver, (node) => node.Node)),
    AllocsTotal > 0 && card(
      {
        title: "Allocs that wait, moved or ended",
        aside: AllocsTotal > mostAllocs && h("span.note", `the latest ${mostAllocs} of ${number(AllocsTotal)}`),
      },
      table([
        { title: "Alloc", kind: "name", cell: (alloc) => link(urls.alloc(alloc.ID), alloc.Name) },
        { title: "ID", kind: "minor mono", cell: (alloc) => shortID(alloc.ID) },
        { title: "Status", kind: "minor", cell: (alloc) => badge(statusTones[alloc.Status], alloc.Status) },
        reasonColumn((alloc) => alloc.Sentence),
      ], Allocs.slice(0, mostAllocs), (alloc) => alloc.ID)),
  ];
}

function unplaced({ Group, Count, Held, Refusals }) {
  return card({ key: `unplaced ${Group}`, title: `${plural(Count, "alloc")} of group ${Group} cannot be placed` },
    Held && notice("bad", "Held.", Held),
    Refusals?.length > 0 && table([
      nodeColumn,
      { title: "Verdict", kind: "minor", cell: (refusal) => (refusal.Exhausted ? badge("warn", "no room") : badge("quiet", "ruled out")) },
      reasonColumn((refusal) => refusal.Detail || refusal.Reason),
    ], Refusals, (refusal) => refusal.Node));
}
