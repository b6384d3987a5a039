// What surrounds every page: navigation, look-up, the key in use, theme, sign-out and trouble.
import { h } from "../../core/dom.js";
import { plural } from "../../core/format.js";
import { mayOpen, ownKey } from "../../core/permissions.js";
import { restoreScroll } from "../../core/scroll.js";
import { signOut } from "../../core/session.js";
import { switchTheme } from "../../core/theme.js";
import { link, row } from "../blocks.js";
import { mayLeave } from "../forms/unsaved.js";
import { lookUpForm } from "./look-up.js";
import { troubleBanner } from "./trouble-banner.js";

const SECTIONS = {
  "/": "Overview",
  "/pipelines": "Pipelines",
  "/subscribers": "Subscribers",
  "/jobs": "Jobs",
  "/operations": "Operations",
  "/keys": "Keys",
  "/audit": "Audit",
};
const HALF_DISC = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13v13M10 2v12M12 3v10";

export const brand = () => [h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Fanpost"];

function keyLabel({ name, role, pipelineIds }) {
  const reach = pipelineIds ? `${role}, ${plural(pipelineIds.length, "pipeline")} only` : role;
  return h("div", { class: "own-key", role: "group", "aria-label": "Your key", title: `${name} (${reach})` },
    h("b", null, name), h("small", null, reach));
}

export function frame() {
  const main = h("main", { tabindex: -1 });
  const nav = h("nav", { "aria-label": "Sections" });
  const bar = h("header", { class: "bar" },
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to content"),
    link("/", brand(), "brand"),
    nav,
    row(
      h("button", { class: "quiet", "aria-label": "Switch theme", title: "Switch theme", onclick: switchTheme },
        h("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: HALF_DISC }))),
      h("button", { class: "quiet", onclick: async () => (await mayLeave()) && signOut() }, "Sign out")));
  const signedIn = new AbortController();
  let [focusedOnLeaving, section] = [null, null];
  const hasKey = () => nav.hasChildNodes();

  function markSection() {
    for (const each of nav.children) each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
  }

  return {
    element: h("div", null, bar, troubleBanner(signedIn.signal), main),
    close: () => signedIn.abort(),
    hasKey,
    /** Adds what depends on the key. Until the server has answered, the frame stands without that. */
    showKey() {
      if (hasKey()) return;
      nav.append(...Object.entries(SECTIONS).filter(([path]) => mayOpen(path)).map(([path, name]) => link(path, name)));
      nav.after(mayOpen("/jobs") ? lookUpForm() : "", keyLabel(ownKey()));
      markSection();
    },
    /** With `keepsFocus`, the next page does not take the focus from a field in the bar. */
    leave(path, keepsFocus) {
      section = path.split("/")[1];
      markSection();
      main.inert = true;
      focusedOnLeaving = keepsFocus ? null : document.activeElement;
    },
    arrive(page) {
      main.replaceChildren(...[page].flat().filter(Boolean));
      main.inert = false;
      document.title = `${main.querySelector("h1, h3").textContent} · Fanpost`;
      restoreScroll();
      // The page gets the focus, unless the user has focused something else while it loaded.
      if ([focusedOnLeaving, document.body].includes(document.activeElement)) main.focus({ preventScroll: true });
    },
  };
}
