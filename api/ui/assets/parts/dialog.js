// Every change to the cluster is asked about first, in a modal dialog that also shows why it failed.

import { Refusal } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { refresh } from "../core/location.js";
import { notice, prose } from "./basics.js";
import { icon } from "./icons.js";

const dialog = document.getElementById("dialog");
const roles = ["read-only", "deploy", "admin"];
const toastLifetime = 5_000;

/**
 * A button that opens an action's dialog, or says which role it needs. An action is
 *   { label, role, question, consequence, fields, danger, run(values) }
 * where run makes the change and returns a sentence that says what was done.
 */
export function actionButton(self, action) {
  const allowed = roles.indexOf(self.Role) >= roles.indexOf(action.role);
  const reason = `This needs the ${action.role} role, and you have ${self.Role}.`;
  return h("button", {
    key: action.label, class: action.primary ? "primary" : action.danger && "danger",
    "aria-disabled": String(!allowed), title: !allowed && reason,
    onclick: () => (allowed ? confirm(action) : toast("info", reason)),
  }, action.label);
}

export function closeDialog() {
  dialog.close();
}

function confirm(action) {
  let busy = false;
  const draw = (error) => render(dialog, h("form", { onsubmit },
    h("h2", { id: "dialog-title" }, action.question),
    h("p", prose(action.consequence)),
    action.fields,
    h("div.outcome", { role: "alert" }, error && failure(error)),
    h("footer",
      h("button", { type: "button", onclick: closeDialog }, "Cancel"),
      h("button.primary", { type: "submit", class: action.danger && "danger", "aria-disabled": String(busy) }, action.label))));

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    draw();
    // The user may close this dialog, and open another, before the node has answered.
    const form = event.target;
    const stillOpen = () => dialog.open && form.isConnected;
    try {
      toast("good", await action.run(Object.fromEntries(new FormData(form))));
      if (stillOpen()) closeDialog();
      refresh();
    } catch (error) {
      busy = false;
      if (stillOpen()) draw(error);
      else toast("bad", `${action.label}: ${error.message}`);
    }
  }

  dialog.replaceChildren();
  draw();
  dialog.showModal();
  dialog.querySelector("input")?.select();
}

function failure(error) {
  if (error instanceof Refusal) return notice("bad", "That did not work.", error.message);
  return notice("bad", "The node did not answer.", "the change may or may not have been made: look before you try again");
}

export function toast(tone, text) {
  const element = document.createElement("div");
  element.className = `toast ${tone}`;
  render(element, icon(tone), h("span", text));
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), toastLifetime);
}
