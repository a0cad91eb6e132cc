// A problem, as the agent has found it. The dashboard judges nothing itself, so it says what `agent status` says.

import { capitalized } from "../core/format.js";
import { urls } from "../core/location.js";
import { link, notice } from "./basics.js";

export function problemNotice({ Critical, Acknowledged, Subject, Problem, Remedy, Namespace, JobID, NodeID }) {
  const href = (JobID && urls.job(Namespace, JobID, "why")) || (NodeID && urls.node(NodeID));
  const subject = [href ? link(href, capitalized(Subject)) : capitalized(Subject), ":"];
  if (Acknowledged) return notice("info", subject, Problem, "it has been acknowledged");
  return notice(Critical ? "bad" : "warn", subject, Problem, Remedy);
}
