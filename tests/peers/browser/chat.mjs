// No mouse is used here.
import assert from "node:assert/strict";
import { cue, operate, sees, unreloaded } from "./operator.mjs";

await operate(["net::ERR_"], async (page) => {
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  const choose = async (key, text) => {
    for (let presses = 0; (await focused()) !== text; presses++) {
      assert.ok(presses < 30, `${key} does not reach ${text}`);
      await page.keyboard.press(key);
    }
    await page.keyboard.press("Enter");
  };
  const say = async (text) => {
    await page.keyboard.type(text);
    await page.keyboard.press("Enter");
  };

  await choose("Tab", "Chat");
  await page.waitForURL("/chat");
  await page.locator("textarea:focus").waitFor();
  const isUnreloaded = await unreloaded(page);
  await say("what are you working on?");
  await sees(page, "Nothing yet.");

  cue("stop");
  await sees(page, "Reconnecting");
  await say("explain the mean");
  await sees(page, "Tomte does not answer.");
  cue("start");
  await sees(page, "Live");
  await page.keyboard.press("Enter");
  await sees(page, "Which mean?");

  await choose("Shift+Tab", "Arithmetic");
  await sees(page, "It is in calc.py.");
  const own = await page.locator(".own .words").allTextContents();
  assert.deepEqual(own, ["what are you working on?", "explain the mean", "Arithmetic"]);
  await isUnreloaded();
});
