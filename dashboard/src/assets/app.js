// The pages are made by the server. This keeps them fresh, and sends their forms to the API.
"use strict";

const REFRESH_GAP_MS = 400;
const REFRESH_ANYWAY_MS = 15000;
const RECONNECT_MS = 1500;
const NEAR_THE_END_PX = 120;
const CONTROLS = "a, button, summary, input, textarea";

/**
 * @param {string} message
 * @param {"good" | "bad"} tone
 */
function announce(message, tone) {
  const toast = document.getElementById("toast");
  if (!toast) return;
  toast.textContent = message;
  toast.className = tone;
  // A refusal stays until it is dismissed, or the next one comes.
  if (tone === "good") setTimeout(() => toast.textContent === message && (toast.textContent = ""), 4000);
}

/** @param {Element} region */
function isBeingEdited(region) {
  return [...region.querySelectorAll("textarea, select, input:not([type=hidden])")].some(
    (field) =>
      field === document.activeElement ||
      (field instanceof HTMLSelectElement && field.selectedIndex > 0) ||
      ((field instanceof HTMLTextAreaElement || field instanceof HTMLInputElement) && field.value !== field.defaultValue),
  );
}

/**
 * What a control does. Its position would not do: a new row moves the others under the keyboard's focus.
 * @param {Element} control
 */
function purpose(control) {
  const target = control.getAttribute("href") ?? control.closest("form")?.dataset.post;
  return [control.tagName, control.className, control.closest("[id]")?.id, target, control.getAttribute("value")].join();
}

function showLatest() {
  if (document.querySelector("[data-follow]")) scrollTo(0, document.documentElement.scrollHeight);
}

/** What the server last sent for each region. @type {Map<string, string>} */
const sent = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

/**
 * @param {Element} region
 * @param {Element} fresh
 * @param {boolean} force
 */
function replace(region, fresh, force) {
  if (!force && (sent.get(region.id) === fresh.innerHTML || region.querySelector("[aria-busy=true]"))) return;
  // What someone may be about to approve never changes under their hand.
  const pinned = region.getAttribute("data-pinned");
  if (!force && pinned && pinned !== fresh.getAttribute("data-pinned")) {
    region.querySelector(".stale")?.removeAttribute("hidden");
    return;
  }
  if (!force && isBeingEdited(region)) return;
  sent.set(region.id, fresh.innerHTML);
  for (const details of region.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${CSS.escape(details.id)}`)?.toggleAttribute("open", details.hasAttribute("open"));
  }
  const focused = document.activeElement && region.contains(document.activeElement) && purpose(document.activeElement);
  const follows = force || scrollY + innerHeight > document.documentElement.scrollHeight - NEAR_THE_END_PX;
  region.replaceWith(fresh);
  const again = focused && [...fresh.querySelectorAll(CONTROLS)].find((control) => purpose(control) === focused);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  if (follows) showLatest();
}

/** @param {Element | null} [forced] A region to replace whatever its state. */
async function load(forced) {
  const response = await fetch(location.href, {
    headers: { accept: "text/html" },
    signal: AbortSignal.timeout(REFRESH_ANYWAY_MS),
  });
  if (response.status === 401) location.reload();
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) replace(region, fresh, region.id === forced?.id);
  }
}

let due = true;
let loading = Promise.resolve();

/**
 * One at a time, so that an older page never replaces a newer one.
 * @param {Element | null} [forced]
 */
function refresh(forced) {
  loading = loading.then(() => load(forced)).catch(() => void (due = true));
  return loading;
}

async function refreshWhenDue() {
  if (due && !document.hidden && document.body.dataset.link !== "lost") {
    due = false;
    await refresh();
  }
  setTimeout(refreshWhenDue, REFRESH_GAP_MS);
}

// A hidden tab lets go of its stream, since browsers allow a host only six connections.
/** @type {EventSource | undefined} */
let stream;
function follow() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource("/api/v1/stream");
  stream.onopen = () => {
    document.body.dataset.link = "live";
    due = true;
  };
  stream.onmessage = () => (due = true);
  stream.onerror = () => {
    document.body.dataset.link = "lost";
    stream?.close();
    // A stream does not tell why it failed, and the session may have ended.
    void refresh();
    setTimeout(follow, RECONNECT_MS);
  };
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function bodyOf(form, button) {
  /** @type {Record<string, unknown>} */
  const body = JSON.parse(form.dataset.with ?? "{}");
  for (const [name, value] of new FormData(form, button)) {
    const field = form.elements.namedItem(name);
    const isNumber = field instanceof HTMLInputElement && field.type === "number";
    if (value !== "") body[name] = isNumber ? Number(value) : value;
  }
  return JSON.stringify(body);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const said = { ...form.dataset, ...button?.dataset };
  if (form.ariaBusy === "true" || (said.confirm && !confirm(said.confirm))) return;
  form.ariaBusy = "true";
  try {
    const response = await fetch(said.post ?? "", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: bodyOf(form, button),
    });
    const answer = await response.text();
    if (!response.ok) {
      announce(JSON.parse(answer).detail, "bad");
      if (response.status === 409) await refresh(form.closest("[data-pinned]"));
    } else if (said.into) {
      const result = new DOMParser().parseFromString(answer, "text/html");
      document.getElementById(said.into)?.replaceChildren(...result.body.childNodes);
      document.getElementById(said.into)?.scrollIntoView({ block: "nearest" });
      announce("", "good");
    } else if (said.then) {
      location.assign(said.then);
    } else {
      announce(said.done ?? "", "good");
      form.reset();
      showLatest();
      const region = form.closest("[data-live]");
      if (region) await refresh(region);
      else due = true;
    }
  } catch {
    announce(document.body.dataset.unreachable ?? "", "bad");
  } finally {
    form.ariaBusy = "false";
  }
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.dataset.post) {
    event.preventDefault();
    void send(event.target, event.submitter);
  }
});

document.addEventListener("click", (event) => {
  if (!(event.target instanceof HTMLElement)) return;
  if (event.target.id === "toast") announce("", "good");
  const preference = event.target.dataset.prefer;
  if (preference) {
    document.cookie = `${preference}; path=/; max-age=31536000; samesite=lax`;
    location.reload();
  }
});

// A chosen file fills its form's text area.
document.addEventListener("change", async ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  const [file, area] = [target.files?.[0], target.form?.querySelector("textarea")];
  if (file && area) area.value = await file.text();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") announce("", "good");
  // Enter also picks a word in a Chinese input method.
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (sends && event.target instanceof HTMLTextAreaElement && "enterSends" in event.target.dataset) {
    event.preventDefault();
    event.target.form?.requestSubmit();
  }
});

document.addEventListener("visibilitychange", follow);
showLatest();
setInterval(() => (due = true), REFRESH_ANYWAY_MS);
follow();
setTimeout(refreshWhenDue, REFRESH_GAP_MS);
