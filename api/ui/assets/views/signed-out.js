import { h } from "../core/dom.js";
import { brand } from "../parts/shell.js";

function explanation({ params, denial }) {
  if (params.link === "expired") return ["This link has expired", "A sign-in link works once, within five minutes."];
  if (denial.message.includes("session has ended")) {
    return ["Your session has ended", "Its time ran out, its token expired or was revoked, or the node was restarted."];
  }
  return ["Sign in", "The dashboard opens with a one-time link."];
}

export function signedOut(page) {
  const [title, reason] = explanation(page);
  return h("main.gate", { tabindex: -1 },
    brand(),
    h("div.message",
      h("h1", title),
      h("p", reason, " To get a link, run this on the node, or wherever you have a token for it:"),
      h("pre", "agent ui")));
}
