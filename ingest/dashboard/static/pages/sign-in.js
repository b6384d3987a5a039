import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { saveKey } from "../core/session.js";
import { card, padded } from "../parts/blocks.js";
import { checkbox, field, form, input, submitButton } from "../parts/forms/controls.js";
import { brand } from "../parts/frame/frame.js";

const REFUSED = "This server does not accept that key. It may be mistyped, expired or revoked.";

export function signInPage(signedIn, signOutReason) {
  async function submit(values) {
    const key = values.key.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error(REFUSED); // It could not even be put in a header.
    try {
      await call("GET", "/overview?minutes=1", { key });
    } catch (error) {
      throw error.status === 401 ? new Error(REFUSED) : error;
    }
    saveKey(key, Boolean(values.lasting));
    signedIn();
  }

  const key = input("key", "", { type: "password", required: true, autocomplete: "current-password" });
  return h("main", { class: "sign-in" },
    h("h1", { class: "brand" }, brand()),
    signOutReason && h("p", { class: "callout warn", role: "alert" }, signOutReason),
    card(null, null, padded(form(submit,
      input(null, "fanpost", { hidden: true, autocomplete: "username" }), // Password managers file the key under it.
      field("API key", key, ["Ask an admin for one, or run ", h("code", null, "fanpost key"), " on the server."]),
      checkbox("lasting", false, "Stay signed in on this browser"),
      submitButton("Sign in")))));
}
