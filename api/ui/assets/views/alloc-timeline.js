// What has happened to an alloc, the latest first, and why it ended.

import { h } from "../core/dom.js";
import { clock, millis, timestamp } from "../core/format.js";
import { card, notice, tag } from "../parts/basics.js";
import { tones } from "../parts/states.js";

const meanings = {
  "finished": "Its tasks ran to their end.",
  "task failed": "A task failed, and had no restarts left.",
  "out of memory": "A task was killed for using more memory than it may. Raise `memory` in its `resources`.",
  "drained": "Its node was drained.",
  "drain deadline": "It was cut short when the drain of its node reached its deadline.",
  "alloc stopped": "Someone stopped this alloc.",
  "job stopped": "Its job was stopped.",
  "scaled down": "Its group was scaled down.",
  "replaced": "Another alloc took its place.",
  "timed out": "It ran for longer than its job allows.",
  "duplicate": "Another copy of it ran, and was kept.",
  "node lost": "Its node could not be reached for too long.",
  "data moved": "It made way for its data to go to another node, or was not where its data is.",
  "data unavailable": "It could not have its data on its node.",
  "interrupted": "Its machine was rebooted, or its exit status could not be known.",
};

const endTitle = (row) => `${row.Ended ? "Ended" : "Stopping"}: ${row.Cause}`;

export function endNotice(row) {
  const tone = tones[row.State] === "quiet" ? "info" : tones[row.State];
  return notice(tone, `${endTitle(row)}.`, meanings[row.Cause]);
}

function toneOf({ Type, FailsTask, ExitCode }) {
  if (FailsTask || /Fail|Unhealthy|Not Restarting/i.test(Type) || (Type === "Terminated" && ExitCode !== 0)) return "bad";
  if (Type === "Started") return "good";
  return /Restart/.test(Type) ? "warn" : "quiet";
}

export function timeline(row, alloc) {
  const tasks = Object.entries(alloc.TaskStates ?? {});
  const events = tasks.flatMap(([task, state]) => state.Events.map((event) => ({
    time: millis(event.Time), tone: toneOf(event), title: event.Type, text: event.DisplayMessage, task: tasks.length > 1 && task,
  }))).sort((a, b) => a.time - b.time);
  // The steward's clock and the node's may differ, so the two ends are not sorted in.
  events.unshift({ time: millis(row.Created), tone: "quiet", title: "Placed", text: `On node ${row.NodeName}` });
  if (row.Ended) events.push({ time: millis(row.Ended), tone: tones[row.State], title: endTitle(row) });
  return card({ title: "Timeline" }, h("ol.timeline", { tabindex: 0 }, events.reverse().map(({ time, tone, title, text, task }) =>
    h("li", { class: tone },
      h("div", h("strong", title), task && tag(task), h("time", { title: timestamp(time) }, clock(time))),
      text && h("p", text)))));
}
