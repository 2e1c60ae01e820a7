// A person at Chromium. Any fault that a page reports fails the script.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { CHROMIUM, LINK, PLAYWRIGHT, TOKEN } = process.env;
const { chromium } = createRequire(import.meta.url)(PLAYWRIGHT);
const OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"];

export const link = LINK;
export const token = TOKEN;

/**
 * Runs `use` with a page that the link has signed in, and a way to open another browser's page.
 * Chromium logs each request that fails, so `expected` names those that the script brings about.
 */
export async function operate(expected, use) {
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", ...OFFLINE] });
  const [{ origin }, faults] = [new URL(link), []];
  const open = async () => {
    const context = await browser.newContext({ baseURL: origin, locale: "en-US" });
    context.setDefaultTimeout(60_000);
    context.on("weberror", (error) => faults.push(String(error.error())));
    context.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    context.on("dialog", (dialog) => {
      if (dialog.type() === "alert") faults.push(`alert: ${dialog.message()}`);
      return dialog.accept();
    });
    context.on("console", (message) => {
      const isExpected = expected.some((words) => message.text().includes(words));
      if (["error", "warning"].includes(message.type()) && !isExpected) faults.push(message.text());
    });
    return context.newPage();
  };
  try {
    const page = await open();
    await page.goto(link);
    await sees(page, "Live");
    await use(page, open);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

export function sees(within, text) {
  return within.getByText(text).filter({ visible: true }).first().waitFor();
}

export function press(within, name) {
  return within.getByRole("button", { name, exact: true }).click();
}

/** Gives a check that the page has not been loaded again since. */
export async function unreloaded(page) {
  const loaded = () => page.evaluate(() => performance.timeOrigin);
  const first = await loaded();
  return async () => assert.equal(await loaded(), first, "the page was loaded again");
}

/** As someone else would, from a program. */
export async function api(path, body) {
  const response = await fetch(new URL(`/api/v1/${path}`, link), {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  assert.ok(response.ok, `${path}: ${response.status}`);
  return response.json();
}

/** Asks the Rust test to play its part. */
export function cue(word) {
  console.log(word);
}
