// The cluster's problems, as the agent has found them: a notice for each, the worst first, leading to its subject.
// The dashboard judges nothing itself, so it says what `agent status` says.

import { acknowledge } from "../actions.js";
import { h } from "../core/dom.js";
import { capitalized, number } from "../core/format.js";
import { urls } from "../core/location.js";
import { link, notice, tag, when } from "./basics.js";
import { actionButton } from "./dialog.js";

const shownAtFirst = 6;

function subjectURL({ Code, Namespace, JobID, NodeID }) {
  if (Code === "data-outranked") return urls.data;
  if (JobID) return urls.job(Namespace, JobID, ["unplaced", "work-held", "data-awaited"].includes(Code) && "why");
  return NodeID && urls.node(NodeID);
}

function problemNotice(problem, self) {
  const [url, subject] = [subjectURL(problem), capitalized(problem.Subject)];
  const tone = problem.Acknowledged ? "info" : problem.Critical ? "bad" : "warn";
  return notice(tone, [url ? link(url, subject) : subject, ":"], problem.Problem, problem.Remedy,
    !problem.Since.startsWith("0001") && when(problem.Since),
    problem.AllocID && link(urls.alloc(problem.AllocID, { task: problem.Task, stream: "stderr" }), "Logs"),
    problem.Acknowledged ? tag("acknowledged") : problem.Acknowledgeable && actionButton(self, acknowledge(problem)));
}

/** The total may be more than the node has listed. */
export function problemList(problems, self, total = problems.length) {
  const notices = problems.map((problem) => problemNotice(problem, self));
  return total > 0 && h("section.notices", { key: "problems", "aria-label": "Needs attention" },
    notices.slice(0, shownAtFirst),
    total > shownAtFirst && h("details",
      h("summary", `And ${number(total - shownAtFirst)} more`),
      notices.slice(shownAtFirst),
      total > problems.length && notice("info", `${number(total - problems.length)} more are not listed.`, "each job's page has its own")));
}
