import assert from "node:assert/strict";
import { api, cue, operate, press, sees, unreloaded } from "./operator.mjs";

await operate(["status of 409"], async (page) => {
  await api("events", { thread: "general", author: "dev", text: "the mean is off" });
  await page.getByRole("link", { name: "the mean is off" }).click();
  await sees(page.locator("#head"), "At work");
  const isUnreloaded = await unreloaded(page);

  // What is half written outlasts an update.
  const note = page.getByLabel("Add a note");
  await note.fill("Leave double()");
  await page.getByRole("heading", { name: "Steps" }).click();
  await page.waitForResponse(page.url());
  assert.equal(await note.inputValue(), "Leave double()");
  await note.fill("Leave double() alone.");
  await press(page, "Add");
  await sees(page, "It is in force from the next step.");

  cue("work");
  await sees(page.locator("#steps"), "cat calc.py");
  await sees(page.locator("#steps"), "Leave double() alone.");
  await sees(page, "This waits for your approval");
  await sees(page.locator("#change"), "return sum(values) / len(values)");

  // Someone rewords it meanwhile: the page keeps what was read, and its approval is refused.
  const [{ hash }] = (await api("approvals")).items;
  await api(`approvals/${hash}/edit`, { title: "Another title", text: "Another cause." });
  await sees(page, "This has been changed or decided since you opened it.");
  assert.equal(await page.getByText("Another title").count(), 0);
  await press(page, "Approve");
  await sees(page.locator("#toast"), "has changed since");
  await sees(page, "Another title");
  assert.equal((await api("approvals")).items.length, 1);

  await page.getByText("Edit the wording").click();
  await page.getByLabel("Title").fill("Divide exactly");
  await press(page, "Save");
  await page.getByRole("heading", { name: "Divide exactly" }).waitFor();
  await press(page, "Approve");
  await sees(page.locator("#change"), "Sent");
  await sees(page.locator("#facts"), "Approved");
  await isUnreloaded();

  await page.getByRole("link", { name: "The model's context" }).click();
  await sees(page, "Keep functions tiny.");
});
