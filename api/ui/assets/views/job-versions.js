// A job's versions, each with what it changed.

import { revert } from "../actions.js";
import { h } from "../core/dom.js";
import { lineDiff } from "../core/line-diff.js";
import { badge, card, tag, when } from "../parts/basics.js";
import { actionButton } from "../parts/dialog.js";

const marks = { Added: "+", Deleted: "−", Edited: "~" };

export const label = "Versions";

export const load = ({ about }) => about("/versions", { diffs: true });

export function draw({ Versions, Diffs }, job, { self }) {
  return Versions.map((version, at) => {
    const current = version.JobModifyIndex === job.JobModifyIndex;
    return card(
      {
        key: version.JobModifyIndex,
        title: [
          `Version ${version.Version}`,
          current && badge("info", "current"), version.Stable && badge("good", "stable"), version.Stop && badge("quiet", "stopped"),
          version.VersionTag && tag(version.VersionTag.Name),
        ],
        aside: [h("span.note", when(version.SubmitTime)), !current && !version.Stop && actionButton(self, revert(job, version.Version))],
      },
      changes(Diffs?.[at]));
  });
}

function changes(diff) {
  if (!diff) return h("p.body.note", "The oldest version that is kept.");
  const lines = inside(diff, 0);
  return lines.length > 0 ? h("div.diff", lines) : h("p.body.note", "The same as the version before.");
}

/** Returns a line for each change within a job, group, task or block. */
function inside(diff, depth) {
  const changed = (list) => (list ?? []).filter((part) => marks[part.Type]);
  const blocks = (list, name) => changed(list).flatMap((block) => [line(block.Type, depth, name(block)), ...inside(block, depth + 1)]);
  return [
    ...changed(diff.Fields).flatMap((field) => fieldLines(field, depth)),
    ...blocks(diff.Objects, (object) => object.Name),
    ...blocks(diff.TaskGroups, (group) => `group "${group.Name}"`),
    ...blocks(diff.Tasks, (task) => `task "${task.Name}"`),
  ];
}

function fieldLines({ Type, Name, Old, New }, depth) {
  if ((Old + New).includes("\n")) return [line(Type, depth, Name), ...lineDiff(Old, New).map(([type, text]) => line(type, depth + 1, text))];
  return [
    Type !== "Added" && line("Deleted", depth, `${Name} = ${JSON.stringify(Old)}`),
    Type !== "Deleted" && line("Added", depth, `${Name} = ${JSON.stringify(New)}`),
  ];
}

function line(type, depth, text) {
  return h("div.line", { class: type.toLowerCase(), vars: { depth } }, h("span.mark", marks[type]), h("span", text));
}
