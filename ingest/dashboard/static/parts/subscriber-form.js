// A subscriber's settings as form fields.
import { h } from "../core/dom.js";
import { isOtherHost } from "../core/urls.js";
import { checkbox, field, fields, input, numberInput, numberOf } from "./forms.js";
import { headerList } from "./header-list.js";
import { readRetry, retryFields } from "./retry-fields.js";

/** The box and the key move together, because a key means delivery in order. */
function orderFields({ ordered, orderKey }) {
  const [inOrder, key] = [checkbox("ordered", ordered, "Deliver in order"), input("orderKey", orderKey)];
  const box = inOrder.querySelector("input");
  key.oninput = () => (box.checked ||= Boolean(key.value.trim()));
  box.onchange = () => box.checked || (key.value = "");
  return [inOrder, field("Order key", key, "Turns order on. Only equal values of this field wait for each other.")];
}

function urlHint(stored) {
  if (!stored) return "Several URLs add one subscriber each.";
  return stored.displayUrl.includes("***") && "Each *** keeps what is saved in its place, on this host.";
}

/** `stored` is absent for a new subscriber. */
export function subscriberFields(settings = {}, stored = undefined) {
  const url = input("url", settings.displayUrl ?? settings.url,
    { required: true, placeholder: "https://example.com/hook" });
  const headers = headerList(settings.headers ?? {}, stored?.headers ?? {});
  const [inOrder, orderKey] = orderFields(settings);
  if (stored) {
    url.oninput = () => headers.setHostChanged(isOtherHost(stored.displayUrl, url.value));
    url.oninput();
  }
  return {
    element: h("div", { class: "stack" },
      field("URL", url, urlHint(stored)),
      field("Name", input("name", settings.name, { maxlength: 200, placeholder: "Optional" })),
      fields(
        field("Timeout (s)", numberInput("timeoutSeconds", settings.timeoutSeconds, 15)),
        field("Most at a time", numberInput("maxConcurrency", settings.maxConcurrency, "No limit")),
        field("Most a second", numberInput("ratePerSecond", settings.ratePerSecond, "No limit"))),
      retryFields(settings.retry, "As the pipeline"),
      inOrder,
      fields(orderKey, field("Only when", input("when", settings.when), "JMESPath, such as body.total > `100`")),
      headers.element),
    read: (values) => ({
      url: values.url.trim(),
      name: values.name.trim() || null,
      timeoutSeconds: numberOf(values.timeoutSeconds) ?? 15,
      maxConcurrency: numberOf(values.maxConcurrency),
      ratePerSecond: numberOf(values.ratePerSecond),
      retry: readRetry(values),
      ordered: Boolean(values.ordered),
      orderKey: values.orderKey.trim() || null,
      when: values.when.trim() || null,
      headers: headers.read(),
    }),
  };
}
