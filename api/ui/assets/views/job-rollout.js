// How far the rollout of a job's current version has come.

import { failRollout, promote } from "../actions.js";
import { h } from "../core/dom.js";
import { duration, millis, number, sentence } from "../core/format.js";
import { badge, card } from "../parts/basics.js";
import { actionButton } from "../parts/dialog.js";
import { cells } from "../parts/states.js";

const tones = { running: "info", paused: "warn", failed: "bad" };

const awaitsPromotion = (group) => group.DesiredCanaries > 0 && !group.Promoted;

/** A rollout that succeeded or was superseded has nothing left to say. */
export function rolloutCard(rollout, self) {
  if (!tones[rollout.Status]) return null;
  const active = rollout.Status !== "failed";
  const groups = Object.entries(rollout.TaskGroups);
  return card(
    {
      key: "rollout", title: [`Rollout of version ${rollout.JobVersion}`, badge(tones[rollout.Status], rollout.Status)],
      aside: active && [
        actionButton(self, failRollout(rollout)),
        groups.some(([, group]) => awaitsPromotion(group)) && actionButton(self, promote(rollout)),
      ],
    },
    h("div.body.rollout", h("p", sentence(rollout.StatusDescription)), groups.map(([name, group]) => progress(name, group, active))));
}

function progress(name, group, active) {
  const { HealthyAllocs: healthy, UnhealthyAllocs: failing, PlacedAllocs: placed, DesiredTotal: wanted } = group;
  const left = millis(group.RequireProgressBy) - Date.now();
  const notes = [
    `${number(healthy)} of ${number(wanted)} healthy`,
    failing > 0 && `${number(failing)} unhealthy`,
    awaitsPromotion(group) && `${number(group.DesiredCanaries)} canary`,
    active && placed > healthy && left > 0 && `${duration(left)} to make progress`,
  ];
  return h("div.progress", { key: name },
    h("div", h("strong", name), h("span.note", notes.filter(Boolean).join(" · "))),
    cells({ healthy, failing, starting: placed - healthy - failing, "to come": wanted - placed }, 0));
}
