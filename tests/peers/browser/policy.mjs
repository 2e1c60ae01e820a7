import assert from "node:assert/strict";
import { api, operate, press, sees } from "./operator.mjs";

await operate(["status of 409", "status of 422"], async (page) => {
  await page.getByRole("link", { name: "Policies" }).click();
  await page.getByRole("link", { name: "fix-bugs" }).click();
  const editor = page.getByLabel("The policy's text");
  const written = await editor.inputValue();

  await editor.fill(written.replace("mode: observe", "mood: observe"));
  await press(page, "Save");
  await sees(page.locator("#toast"), "mood");

  await editor.fill(written.replace("## When\n", "## When\nSlowness counts.\n"));
  await press(page, "Replay against last week");
  await sees(page, "1 of 1 verdicts would change");
  await sees(page.locator("#replay"), "the mean is slow");
  assert.equal((await api("policies/fix-bugs")).text, written);

  await page.getByLabel("Mode").selectOption("shadow");
  await press(page, "Save");
  await page.getByText("Shadow", { exact: true }).waitFor();
  await sees(page.locator("#history"), "+Slowness counts.");

  // Marking an event wrong changes the file under the editor, which then may not overwrite it.
  const events = await page.context().newPage();
  await events.goto("/events");
  await events.getByText("no policy matched", { exact: true }).click();
  await press(events, "Wrong: it should match");
  await sees(events, "It is now one of the policy's examples.");
  await page.bringToFront();
  await press(page, "Save");
  await sees(page.locator("#toast"), "someone has changed this policy");
});
