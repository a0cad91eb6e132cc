// <alloc-usage alloc cpu memory live> plots what an alloc uses against what it reserved. Nodes keep no history, since
// that would cost them while nobody looks, so the plots begin when the view is opened. They stay when the alloc
// ends, so that what is below them does not move.

import { LiveElement, pause } from "../core/activity.js";
import { Refusal, path, reader } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { duration, mebibytes, megahertz, sentence } from "../core/format.js";
import { card } from "./basics.js";

const interval = 1_000;
const [leastSpan, mostSpan] = [20_000, 300_000];
/** A longer silence, as while the tab was hidden, is drawn as a gap. */
const longestStep = 5 * interval;

class AllocUsage extends LiveElement {
  static observedAttributes = ["live"];

  #samples = [];

  async follow(signal) {
    const read = reader(signal);
    if (!this.hasAttribute("live")) return;
    for (this.#draw(); ; await pause(interval, signal)) {
      try {
        const { CpuStats, MemoryStats } = (await read(path`/v1/client/allocation/${this.getAttribute("alloc")}/stats`)).ResourceUsage;
        const time = Date.now();
        this.#samples = this.#samples.filter((sample) => time - sample.time <= mostSpan);
        this.#samples.push({ time, cpu: CpuStats.TotalTicks, memory: (MemoryStats.RSS || MemoryStats.Usage) / 2 ** 20 });
        this.#draw();
      } catch (error) {
        signal.throwIfAborted();
        this.#draw(error instanceof Refusal ? sentence(error.message) : "The node does not answer.");
      }
    }
  }

  #draw(trouble) {
    const chart = (title, field, format) => {
      const points = this.#samples.map((sample) => ({ time: sample.time, value: sample[field] }));
      const reserved = Number(this.getAttribute(field));
      const now = points.length > 0 && !trouble ? format(points.at(-1).value) : "–";
      return card({ title, aside: h("span.usage", h("strong", now), reserved > 0 && ` of ${format(reserved)}`) },
        trouble ? h("p.plot.trouble", trouble) : plot(title, points, reserved, format));
    };
    render(this, chart("CPU", "cpu", megahertz), chart("Memory", "memory", mebibytes));
  }
}

function plot(title, points, reserved, format) {
  const end = points.at(-1)?.time ?? 0;
  const span = Math.max(leastSpan, end - (points[0]?.time ?? end));
  const peak = Math.max(0, ...points.map((point) => point.value));
  const guide = guideFor(peak, reserved);
  const top = Math.max(guide, peak);
  const x = (time) => (100 - (100 * (end - time)) / span).toFixed(2);
  const y = (value) => (100 - (100 * value) / top).toFixed(2);
  const line = (run) => run.map((point) => `${x(point.time)},${y(point.value)}`).join(" ");
  return h("figure.plot",
    h("span.guide", { vars: { at: guide / top } }, guide === reserved ? "reserved" : format(guide)),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}, at most ${format(peak)}` },
      unbroken(points).map((run) => [
        h("polygon", { points: `${x(run[0].time)},100 ${line(run)} ${x(run.at(-1).time)},100` }),
        h("polyline", { points: line(run) }),
      ])),
    h("figcaption", h("span", `${duration(span)} ago`), h("span", `peak ${format(peak)}`), h("span", "now")));
}

/** Returns the height of a plot's one rule: the reservation, or a round figure if use would be a flat line below that. */
function guideFor(peak, reserved) {
  const round = 2 ** Math.ceil(Math.log2(Math.max(peak, 1)));
  return reserved > 0 && 4 * round > reserved ? reserved : round;
}

function unbroken(points) {
  const runs = [];
  points.forEach((point, at) => {
    if (at === 0 || point.time - points[at - 1].time > longestStep) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

customElements.define("alloc-usage", AllocUsage);
