import assert from "node:assert/strict";
import { link, operate, press, sees, token } from "./operator.mjs";

const [readToken] = process.argv.slice(2);

await operate(["status of 401"], async (page, open) => {
  assert.ok(!page.url().includes("code"));
  await press(page, "Pause");
  await sees(page, "Tomte is paused");

  const other = await open();
  const signIn = async (code) => {
    await other.getByLabel("Or give a token").fill(code);
    await press(other, "Sign in");
  };
  await other.goto(link);
  await sees(other, "That link is used or expired");
  await signIn(readToken);
  await sees(other, "Tomte is paused");
  assert.equal(await other.locator("main").getByRole("button").count(), 0);

  await press(other, "Sign out");
  await signIn(token);
  await press(other, "Resume");
  await page.getByText("Tomte is paused").waitFor({ state: "detached" });

  await press(page, "中文");
  await sees(page, "没有需要你处理的事");
  await press(page, "◐ 自动");
  await press(page, "◐ 浅色");
  await page.locator("html.dark").waitFor();
});
