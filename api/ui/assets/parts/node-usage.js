// What a node's machine uses now. Only that node can tell, and it measures only when asked. So it is asked apart
// from the view, which need not wait for a node that hangs.
//
//   <node-bars node>         bars for its tile
//   <node-usage node admin>  figures for its page and, for an admin, what Collect would free

import { garbageInWords } from "../actions.js";
import { LiveElement, pause } from "../core/activity.js";
import { collect, reader } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { bytes, megahertz, percent, plural } from "../core/format.js";
import { meter } from "./basics.js";
import { stat } from "./stats.js";

const interval = 10_000;
const resources = ["CPU", "Memory", "Disk"];

/** Returns { share, text } for each of the resources. If the node cannot say, there is no share, and the text says why. */
function readUse(node, signal) {
  return reader(signal)("/v1/client/stats", { node_id: node }).then(({ CPU, CPUTicksConsumed, Memory, AllocDirStats: disk }) => [
    { share: CPU.reduce((sum, core) => sum + core.TotalPercent, 0) / CPU.length / 100, text: megahertz(CPUTicksConsumed) },
    { share: 1 - Memory.Available / Memory.Total, text: `${bytes(Memory.Available)} available` },
    { share: disk.UsedPercent / 100, text: `${bytes(disk.Available)} free` },
  ], (error) => resources.map(() => ({ text: error.message })));
}

const figure = (share) => (share >= 0 ? percent(share) : "–");

/** One row of a tile. The order sets each use below its reservation. */
export function bar(order, label, share, text) {
  return h("div.row", { vars: { order } }, h("span", label), share >= 0 ? meter(label, share) : h("span"), h("span.figure", { title: text }, figure(share)));
}

class NodeBars extends LiveElement {
  async follow(signal) {
    const draw = (use) => render(this, resources.map((name, at) => bar(2 * at + 1, `${name} used`, use[at]?.share, use[at]?.text)));
    for (draw([]); ; await pause(interval, signal)) {
      await onScreen(this.parentElement, signal); // or a page of 200 tiles would keep 200 nodes measuring
      const use = await readUse(this.getAttribute("node"), signal);
      signal.throwIfAborted();
      draw(use);
    }
  }
}

function onScreen(element, signal) {
  let observer;
  return new Promise((resolve) => {
    observer = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && resolve());
    observer.observe(element);
    signal.onabort = resolve;
  }).finally(() => observer.disconnect());
}

class NodeUsage extends LiveElement {
  async follow(signal) {
    for (const node = this.getAttribute("node"); ; await pause(interval, signal)) {
      const [use, garbage] = await Promise.all([readUse(node, signal), this.hasAttribute("admin") && garbageStat(node)]);
      signal.throwIfAborted();
      render(this, h("section.stats", { "aria-label": "In use" }, garbage, use.map(({ share, text }, at) =>
        stat(`${resources[at]} used`, figure(share), text, share >= 0 && meter(`${resources[at]} used`, share)))));
    }
  }
}

async function garbageStat(node) {
  const [count, note] = await collect(node, true).then(
    ({ items }) => [plural(items.length, "item"), garbageInWords(items).join(", ") || "nothing"],
    (error) => ["–", error.message]);
  return stat("Collect would free", count, note);
}

customElements.define("node-bars", NodeBars);
customElements.define("node-usage", NodeUsage);
