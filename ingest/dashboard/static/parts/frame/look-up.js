// Finds a job by its id or its provider's. Any other text is searched for, if the key may search.
import { go, withQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { notify } from "../../core/notices.js";
import { maySearchJobs } from "../../core/permissions.js";
import { input } from "../forms/controls.js";

// Job ids are version 7 UUIDs. A provider's id may be one too, so the shape only says what to try first.
const JOB_ID = /^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/i;

async function pathOf(id) {
  if (JOB_ID.test(id)) {
    try {
      await get(`/jobs/${id}/deliveries?limit=1`);
      return `/jobs/${id}`;
    } catch (error) {
      if (error.status !== 404) throw error;
    }
  }
  const { data } = await get(withQuery("/jobs", { deliveryId: id, limit: 2 }));
  if (data.length === 1) return `/jobs/${data[0].id}`;
  return withQuery("/jobs", maySearchJobs() ? { q: id } : { deliveryId: id });
}

export function lookUpForm() {
  const placeholder = maySearchJobs() ? "Find a job by id or text" : "Find a job by id";
  const box = input("id", "", { type: "search", placeholder, "aria-label": "Find a job", maxlength: 2000 });
  const onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim()) pathOf(box.value.trim()).then(go, (error) => notify(error.message, "bad"));
  };
  return h("form", { role: "search", onsubmit }, box, h("kbd", { "aria-hidden": "true" }, "/"));
}

addEventListener("keydown", (event) => {
  const box = document.querySelector("[role=search] input");
  if (!box || event.key !== "/" || event.ctrlKey || event.metaKey) return;
  if (event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  box.focus();
  box.select();
});
