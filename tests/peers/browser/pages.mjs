import assert from "node:assert/strict";
import { operate } from "./operator.mjs";

const [markup, ...paths] = process.argv.slice(2);

/** In the page: the texts whose contrast with what is behind them is under WCAG's 4.5. */
function faintTexts() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const linear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (element) => {
    if (element.parentElement) behind(element.parentElement);
    return paint(getComputedStyle(element).backgroundColor);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  const isFaint = (element) => {
    const ratio = behind(element) / paint(getComputedStyle(element).color);
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const shown = [...document.body.querySelectorAll("*")].filter((element) => element.checkVisibility());
  return shown.filter((element) => hasText(element) && isFaint(element)).map((element) => element.textContent);
}

await operate([], async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [colorScheme, language] of [
    ["light", "en"],
    ["dark", "zh"],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.context().addCookies([{ name: "tomte_language", value: language, url: new URL("/", page.url()).href }]);
    for (const path of paths) {
      await page.goto(path);
      await page.locator("details").evaluateAll((all) => all.forEach((details) => (details.open = true)));
      // The record of actions holds JSON, which escapes the markup's quotation mark.
      assert.ok((await page.locator("main").textContent()).includes(markup.slice(1)), path);
      assert.equal(await page.locator("x-evil, body script, [href^='javascript:' i]").count(), 0, path);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
      const spills = (cards) => cards.filter((card) => card.scrollWidth > card.clientWidth).map((card) => card.textContent);
      assert.deepEqual(await page.locator(".card").evaluateAll(spills), [], path);
      assert.deepEqual(await page.evaluate(faintTexts), [], `${path}, ${colorScheme}`);
    }
  }
});
