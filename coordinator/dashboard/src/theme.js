// The theme follows the system's until the reader picks the other one.

import { redraw } from "./live.js";
import { h } from "./view.js";

const CHOICE = "rillway-theme";
const SUN = "M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1m8 8 1 1M3 13l1-1m8-8 1-1";
const MOON = "M13.8 9.6A6 6 0 0 1 6.4 2.2a6 6 0 1 0 7.4 7.4Z";

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** A browser may forbid storage. The choice then lasts as long as the page. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

export function restoreTheme() {
  root.dataset.theme = storage()?.getItem(CHOICE) ?? "";
  system.addEventListener("change", redraw);
}

export function themeButton() {
  const usual = system.matches ? "dark" : "light";
  const other = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
  const onclick = () => {
    root.dataset.theme = other === usual ? "" : other;
    storage()?.setItem(CHOICE, root.dataset.theme);
    redraw();
  };
  const title = `Switch to the ${other} theme`;
  const icon = h(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("path", { d: other === "dark" ? MOON : SUN }),
  );
  return h("button.theme", { type: "button", title, "aria-label": title, onclick }, icon);
}
