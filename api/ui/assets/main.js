// The dashboard's one loop: the address picks a view, the feed brings its data, and the page is drawn from both.

import { Activity } from "./core/activity.js";
import { keepSession } from "./core/api.js";
import { render } from "./core/dom.js";
import { feed } from "./core/feed.js";
import { onNavigate, restorePlace } from "./core/location.js";
import { restoreTheme } from "./core/theme.js";
import { closeDialog } from "./parts/dialog.js";
import { shell } from "./parts/shell.js";
import { currentRoute } from "./routes.js";
import { signedOut } from "./views/signed-out.js";

const app = document.getElementById("app");

/** All that is on the screen: the route, and the latest that the feed has said. */
let page = {};

function show(route, news) {
  const arrived = route.path !== page.path;
  const navigated = arrived && page.path;
  if (news.denial) page = { ...route, ...news }; // an ended session's data may not stay
  else if (news.silent && page.view) page = { ...page, ...news, stranded: route.address !== page.address }; // an old view is better than none
  else page = { ...page, ...route, ...news };
  if (page.denial) closeDialog();
  app.ariaBusy = "false";
  render(app, page.denial ? signedOut(page) : shell(page));
  document.title = `${page.denial ? "Sign in" : page.view.title(page.params, page.data)} · Caravan`;
  if (news.silent) return;
  restorePlace();
  // The keyboard goes to a new view, unless it is on something that stayed.
  if (navigated && document.activeElement === document.body) app.querySelector("main").focus({ preventScroll: true });
}

const updates = new Activity((signal) => {
  const route = { ...currentRoute(), address: location.href };
  app.ariaBusy = "true";
  return feed((read, status) => route.view.load(read, route.params, status), (news) => show(route, news), signal);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  document.getElementById("search")?.select();
});

keepSession();
restoreTheme();
onNavigate(updates.start);
updates.start();
