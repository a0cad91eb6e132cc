// The theme follows the system until the user picks the other one.

const root = document.documentElement;
const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem("theme") ?? "system";
}

export function switchTheme() {
  if ([systemTheme(), "system"].includes(root.dataset.theme)) {
    localStorage.setItem("theme", systemTheme() === "dark" ? "light" : "dark");
  } else {
    localStorage.removeItem("theme");
  }
  restoreTheme();
}
