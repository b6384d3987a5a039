// A subscriber's settings as form fields.
import { h } from "../core/dom.js";
import { subscriberSchema } from "../core/schema.js";
import { isOtherHost, urlsOf } from "../core/urls.js";
import { field, fields, input } from "./forms.js";
import { headerList } from "./header-list.js";
import { FieldError, named, readAt } from "./problems.js";
import { isNumber, readAll, settingField } from "./setting-fields.js";
import { guardUnsaved } from "./unsaved.js";

/** Typing into the text field ticks the box, and clearing the box empties the text field. */
function linkToSwitch(textField, switchField) {
  const [text, box] = [textField, switchField].map(({ element }) => element.querySelector("input"));
  text.addEventListener("input", () => (box.checked ||= Boolean(text.value.trim())));
  box.addEventListener("change", () => box.checked || (text.value = ""));
}

function sectionOf(setting) {
  if (setting.name === "name") return "name";
  if (isNumber(setting)) return "number";
  return ["object", "boolean"].includes(setting.type) ? setting.type : "text";
}

function urlHint(stored) {
  if (!stored) return "Several URLs add one subscriber each.";
  return stored.displayUrl.includes("***") && "Each *** keeps what is saved in its place, on this host.";
}

const isEdited = (box) =>
  (box.type === "checkbox" ? box.checked !== box.defaultChecked : box.value !== box.defaultValue);

/** `stored` is absent for a new subscriber. */
export function subscriberFields(settings = {}, stored = undefined) {
  const url = input("url", settings.displayUrl ?? settings.url,
    { required: true, placeholder: "https://example.com/hook" });
  const headers = headerList(settings.headers ?? {}, stored?.headers ?? {});
  if (stored) {
    url.oninput = () => headers.setHostChanged(isOtherHost(stored.displayUrl, url.value));
    url.oninput();
  }
  const schemas = Object.values(subscriberSchema()).filter((each) => !each["x-state"] && each.name !== "headers");
  const generated = Object.fromEntries(schemas.map((each) => [each.name, settingField(each, settings[each.name])]));
  for (const { name, "x-turns-on": target } of schemas) if (target) linkToSwitch(generated[name], generated[target]);
  const section = (wanted) =>
    schemas.filter((each) => sectionOf(each) === wanted).map(({ name }) => generated[name].element);
  const element = h("div", { class: "stack" },
    named(field("URL", url, urlHint(stored)), "url", "The URL"),
    section("name"),
    fields(section("number")),
    section("object"),
    section("boolean"),
    section("text"),
    headers.element);
  if (!stored) guardUnsaved(element, () => [...element.querySelectorAll("input")].some(isEdited));

  function checkUrls(name) {
    const { length } = readAt(url, () => urlsOf(url.value));
    if (!length) throw new FieldError(url, "Give a URL.");
    if (length === 1) return;
    if (stored) throw new FieldError(url, "A subscriber has one URL. Add more subscribers on the pipeline's page.");
    if (name) throw new FieldError(generated.name.element, "A name is for one subscriber. Give one URL, or no name.");
  }

  return {
    element,
    read(values) {
      if (values.url.trim() !== stored?.displayUrl) checkUrls(generated.name.read(values));
      return { url: values.url.trim(), ...readAll(generated, values), headers: headers.read() };
    },
  };
}
