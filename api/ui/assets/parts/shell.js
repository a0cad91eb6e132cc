// What surrounds every view: the navigation, and the word on how far its data can be trusted.

import { write } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, plural } from "../core/format.js";
import { go, urls } from "../core/location.js";
import { switchTheme } from "../core/theme.js";
import { problem } from "../views/problem.js";
import { choices, notice } from "./basics.js";
import { toast } from "./dialog.js";
import { icon } from "./icons.js";

const sections = { Cluster: urls.cluster, Jobs: urls.jobs, Allocs: urls.allocs, Data: urls.data };

export const brand = () => h("a.brand", { href: urls.cluster }, h("img", { src: "/ui/assets/icon.svg", alt: "" }), "Caravan");

export function shell(page) {
  const skip = (event) => {
    event.preventDefault();
    document.querySelector("main").focus();
  };
  return [
    h("a.skip", { href: "#main", onclick: skip }, "Skip to the content"),
    h("div.top", topBar(page), h("div.banner", { role: "alert" }, banner(page))),
    h("main", { key: page.view.section, id: "main", tabindex: -1, class: page.silent && "stale" },
      page.refusal ? problem(page.refusal) : page.data && page.view.draw(page.data, page)),
  ];
}

function topBar(page) {
  const links = Object.entries(sections).map(([label, href]) => ({ label, href, current: page.view.section === label }));
  return h("header.bar",
    brand(),
    choices("sections", "Sections", links),
    h("label.field", icon("search"), h("input", {
      id: "search", type: "search", placeholder: "Search", "aria-label": "Find a job, alloc or node", autocomplete: "off", maxlength: 200,
      onkeydown: ({ key, target }) => key === "Enter" && target.value.trim() && go(urls.search(target.value.trim())),
    }), h("kbd", "/")),
    page.status && [pulse(page), h("span.role", { title: "Your role" }, page.self.Role)],
    h("button.plain", { key: "theme", onclick: switchTheme, title: "Switch theme", "aria-label": "Switch theme" }, icon("theme")),
    h("button.plain", { key: "leave", onclick: signOut, title: "Sign out", "aria-label": "Sign out" }, icon("leave")));
}

const isCutOff = ({ Roster }) => Roster.Members > 1 && !Roster.Majority;

function pulse({ silent, status }) {
  const [tone, word] = silent ? ["bad", "Stale"] : isCutOff(status) ? ["warn", "Cut off"] : ["good", "Live"];
  return h("span.pulse", { class: tone, title: `Served by node ${status.Node.Name}` }, word, h("span.minor", status.Node.Name));
}

function banner({ silent, stranded, status, heard, params, self }) {
  if (silent && !status) return notice("bad", "The node does not answer.", "this page keeps trying");
  if (silent) {
    return notice("bad", `Node ${status.Node.Name} does not answer.`,
      `what you see is stale, from ${clock(heard)}${stranded ? ", and the page that you asked for opens when it answers" : ""}`,
      "this page keeps trying; any other node serves the dashboard too");
  }
  if (params.link === "expired") {
    return notice("warn", "That sign-in link has expired, or has been used.", `you are still in your earlier session, with the ${self.Role} role`);
  }
  return isCutOff(status) && notice("warn", `Node ${status.Node.Name} is cut off.`,
    `it reaches ${status.Roster.Reachable} of ${plural(status.Roster.Members, "member")}, so what it shows of the others may be out of date`);
}

function signOut() {
  write("DELETE", "/v1/caravan/ui/sign-in").then(() => go(urls.cluster), (error) => toast("bad", `You are still signed in: ${error.message}`));
}
