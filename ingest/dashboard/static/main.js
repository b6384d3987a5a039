// Shows the sign-in page, or the page that the address names.
import { currentAddress, withQuery } from "./core/address.js";
import { h } from "./core/dom.js";
import { loadOwnKey, mayOpen, ownKey } from "./core/permissions.js";
import { loadSchema } from "./core/schema.js";
import { savedKey } from "./core/session.js";
import { applySavedTheme } from "./core/theme.js";
import { empty, link } from "./parts/blocks.js";
import { forgetUnsaved, mayLeave } from "./parts/forms/unsaved.js";
import { frame } from "./parts/frame/frame.js";
import { auditPage } from "./pages/audit.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { operationsPage } from "./pages/operations.js";
import { overviewPage } from "./pages/overview.js";
import { pipelineFormPage } from "./pages/pipeline-form.js";
import { pipelinePage } from "./pages/pipeline.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { signInPage } from "./pages/sign-in.js";
import { subscriberPage } from "./pages/subscriber.js";
import { subscribersPage } from "./pages/subscribers.js";

// A page takes {id, query, signal} and resolves to its content. The signal ends its polling when the user leaves.
const PAGES = [
  [/^\/$/, overviewPage],
  [/^\/pipelines$/, pipelinesPage],
  [/^\/pipelines\/new$/, pipelineFormPage],
  [/^\/pipelines\/([\w-]+)$/, pipelinePage],
  [/^\/pipelines\/([\w-]+)\/edit$/, pipelineFormPage],
  [/^\/subscribers$/, subscribersPage],
  [/^\/subscribers\/([\w-]+)$/, subscriberPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/([\w-]+)$/, jobPage],
  [/^\/operations$/, operationsPage],
  [/^\/keys$/, keysPage],
  [/^\/audit$/, auditPage],
];
const RETRY_MS = 3000;

const app = document.getElementById("app");
let visit = new AbortController();
let shell = null;

function forbidden(path) {
  const { role, pipelineIds } = ownKey();
  const why = `Its role is ${role}${pipelineIds ? ", and it is limited to some pipelines" : ""}.`;
  return mayOpen(path)
    ? empty("Your key may not use these filters", why, link(path, "Clear the filters"))
    : empty("Your key may not open this page", why, link("/", "Go to the overview"));
}

async function content({ path, query }, signal) {
  const [pattern, page] = PAGES.find(([each]) => each.test(path)) ?? [];
  try {
    await Promise.all([loadSchema(), loadOwnKey()]);
    shell.showKey();
    if (!page) return empty("There is no such page", "Check the address.", link("/", "Go to the overview"));
    if (!mayOpen(withQuery(path, query))) return forbidden(path);
    return await page({ id: pattern.exec(path)[1], query, signal });
  } catch (error) {
    if (error.status === 404) return empty(error.message, "Check the id. It may also have been deleted, or expired.");
    if (error.status === 400) return empty("This address is not valid", error.message, link(path, "Clear its filters"));
    setTimeout(() => signal.aborted || show({ isRetry: true }), RETRY_MS);
    return empty("This page could not be loaded", `${error.message} The page keeps trying.`,
      h("button", { onclick: show }, "Try again"));
  }
}

async function show({ isRetry = false, signOutReason } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!savedKey()) {
    document.title = "Sign in · Fanpost";
    app.replaceChildren(signInPage(show, signOutReason));
    app.querySelector("[type=password]").focus();
    return;
  }
  if (!shell) app.replaceChildren((shell = frame()).element);
  const address = currentAddress();
  shell.leave(address.path, isRetry);
  const page = await content(address, signal);
  if (!signal.aborted) shell.arrive(page);
}

applySavedTheme();
addEventListener("hashchange", async ({ oldURL }) => (await mayLeave(oldURL)) && show());
addEventListener("signout", ({ detail }) => {
  // The address may hold the old key's search. One that no key has opened yet is a link that the user still wants.
  if (shell?.hasKey()) history.replaceState(null, "", "#/");
  shell?.close();
  shell = null;
  forgetUnsaved();
  show({ signOutReason: detail });
});
show();
