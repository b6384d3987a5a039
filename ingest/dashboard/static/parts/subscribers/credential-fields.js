// A group of settings that holds a secret, such as OAuth2. A box turns the whole group on or off, because an empty
// field keeps a saved secret and so cannot also remove it.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { settingsOf } from "../../core/schema.js";
import { isOtherHost } from "../../core/urls.js";
import { checkbox, section, showSection } from "../forms/controls.js";
import { named } from "../forms/problems.js";
import { askAgain, readAll, settingField } from "../forms/setting-fields.js";
import { providerName } from "../pipelines/source-fields.js";

// An empty box named TLS would read as if requests went unencrypted.
const SWITCHES = { tls: "Own TLS certificates", signAs: "Also sign as a provider" };
const PURPOSES = { tls: "A client certificate for mutual TLS, or a private authority. Paste each as PEM text." };
const MEMBER_OPTIONS = { tls: { isPem: true }, signAs: { labelOf: (provider) => providerName({ provider }) } };

export const isCredential = (setting) =>
  Boolean(setting.properties) && Object.values(settingsOf(setting)).some((each) => each["x-secret"]);

/** `saved` is the group as the server has it. */
export function credentialFields(setting, value, saved) {
  const { name, title } = setting;
  const { true: constants = [], false: typed } =
    Object.groupBy(Object.values(settingsOf(setting)), (each) => "const" in each);
  const isSaved = (member) => saved?.[member] === HIDDEN;
  const members = Object.fromEntries(typed.map((each) => [each.name, settingField(each, value?.[each.name], {
    path: `${name}.${each.name}`,
    isSaved: isSaved(each.name),
    required: setting.required?.includes(each.name) && !isSaved(each.name),
    ...MEMBER_OPTIONS[name],
  })]));
  const controlOf = (member) => members[member]?.element.querySelector("input, textarea, select");
  const box = checkbox(null, Boolean(value), SWITCHES[name] ?? title);
  const inner = section({ class: "stack inset", "aria-label": `${title} settings` },
    h("small", null, PURPOSES[name] ?? setting.description),
    Object.entries(members).map(([member, { element }]) => named(element, member)));
  box.oninput = () => showSection(inner, box.control.checked);
  box.oninput();
  // A saved private key is of no use without its certificate, so emptying that removes both.
  const dropsKey = () => name === "tls" && !controlOf("certificate").value.trim();

  return {
    element: named(h("div", { class: "field" }, box, inner), name, title),
    /** The API keeps no secret for another host, be it the subscriber's or the token server's. */
    setHostChanged(changed) {
      const hasMoved = changed || isOtherHost(saved?.tokenUrl, controlOf("tokenUrl")?.value);
      for (const control of Object.keys(members).filter(isSaved).map(controlOf)) {
        askAgain(control, hasMoved && !dropsKey());
        if (dropsKey()) control.placeholder = "Goes with the certificate when you save.";
      }
    },
    read(values) {
      if (!box.control.checked) return null;
      const read = readAll(members, values);
      if (dropsKey() && read.key === HIDDEN) read.key = null;
      const given = Object.entries(read).filter(([, each]) => each !== null);
      return given.length ? Object.fromEntries([...constants.map((each) => [each.name, each.const]), ...given]) : null;
    },
  };
}
