// Every change to the cluster is asked about first, in a modal dialog that also shows why it failed.

import { Refusal } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { refresh } from "../core/location.js";
import { notice, prose } from "./basics.js";
import { icon } from "./icons.js";

const dialog = document.getElementById("dialog");
const roles = ["read-only", "deploy", "admin"];
const toastLifetime = 5_000;

/**
 * A button that opens an action's dialog, or says why it cannot. An action is
 *   { label, role, question, consequence, foresee(), fields, danger, unavailable, run(values) }
 * where foresee, if there is one, asks the node what would happen and returns that as sentences; unavailable, if
 * set, says why the action cannot work now; and run makes the change and returns a sentence that says what was done.
 */
export function actionButton(self, action) {
  const allowed = roles.indexOf(self.Role) >= roles.indexOf(action.role);
  const obstacle = allowed ? action.unavailable : `This needs the ${action.role} role, and you have ${self.Role}.`;
  return h("button", {
    key: action.label, class: action.primary ? "primary" : action.danger && "danger",
    "aria-disabled": String(Boolean(obstacle)), title: obstacle,
    onclick: () => (obstacle ? toast("info", obstacle) : confirm(action)),
  }, action.label);
}

export function closeDialog() {
  dialog.close();
}

function confirm(action) {
  let [busy, error, forecast] = [false, null, action.foresee ? ["Working out what would happen…"] : []];
  const draw = () => render(dialog, h("form", { onsubmit },
    h("h2", { id: "dialog-title" }, action.question),
    h("p", prose(action.consequence)),
    h("ul.forecast", { "aria-live": "polite" }, forecast.map((line) => h("li", line))),
    action.fields,
    h("div.outcome", { role: "alert" }, error && failure(error)),
    h("footer",
      // What has been sent cannot be called back.
      h("button", { type: "button", onclick: closeDialog }, busy ? "Close" : "Cancel"),
      h("button.primary", { type: "submit", class: action.danger && "danger", "aria-disabled": String(busy) }, action.label))));

  dialog.replaceChildren();
  draw();
  // The user may close this dialog, and open another, before the node has answered.
  const form = dialog.firstChild;
  const stillOpen = () => dialog.open && form.isConnected;
  dialog.onclose = () => busy && toast("warn", `${action.label} has been sent, and may still be done.`);
  dialog.showModal();
  dialog.querySelector("input")?.select();
  action.foresee?.().catch((cause) => [`What would happen is not known: ${cause.message}.`]).then((lines) => {
    forecast = lines;
    if (stillOpen()) draw();
  });

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, error] = [true, null];
    draw();
    try {
      toast("good", await action.run(Object.fromEntries(new FormData(form))));
      if (stillOpen()) closeDialog();
      refresh();
    } catch (cause) {
      error = cause;
      if (!stillOpen()) toast("bad", `${action.label}: ${sentence(error.message)} ${isRefused(error) ? "" : sentence(inDoubt)}`);
    }
    busy = false;
    if (stillOpen()) draw();
  }
}

/** A node that fails or gives up half way may have made the change first. */
const isRefused = (error) => error instanceof Refusal && error.status < 500;

const inDoubt = "this may have been done: look before you try again";

function failure(error) {
  if (isRefused(error)) return notice("bad", "That did not work.", error.message);
  return notice("bad", "That was not confirmed.", error.message, inDoubt);
}

export function toast(tone, text) {
  const element = document.createElement("div");
  element.className = `toast ${tone}`;
  render(element, icon(tone), h("span", text));
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), toastLifetime);
}
