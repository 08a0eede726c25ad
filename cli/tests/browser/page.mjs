// Uses a lineage page as a person would. ../lineage.rs makes the pages: node page.mjs SCENARIO FILE

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const titles = (locator) => locator.evaluateAll((all) => all.map((it) => it.title).sort());

const scenarios = {
  async path(page) {
    const lit = (side) => titles(page.locator(`.column.${side}:not(.indirect)`));
    assert.deepEqual(await lit("up"), []);
    await page.locator('.column[title="out/clean:doubled"]').click();
    assert.deepEqual(await lit("up"), ["raw.csv:amount"]);
    assert.deepEqual(await lit("down"), ["out/report:total"]);
    assert.deepEqual(await titles(page.locator(".column.up.indirect")), ["raw.csv:status"]);
    assert.equal(await page.locator("#panel pre").first().innerText(), "amount * 2");
    assert.match(await page.locator("#panel .run").innerText(), /1 row/);

    // The lit wire runs from the one row to the other.
    const wire = await page.locator("#wires .up:not(.indirect)").evaluate((path) =>
      [0, path.getTotalLength()].map((at) => path.getPointAtLength(at).matrixTransform(path.getScreenCTM()).y),
    );
    for (const [end, label] of ["raw.csv:amount", "out/clean:doubled"].entries()) {
      const row = await page.locator(`.column[title="${label}"]`).boundingBox();
      assert.ok(Math.abs(row.y + row.height / 2 - wire[end]) < 2, `the wire misses ${label}`);
    }

    await page.locator("#indirect").uncheck();
    assert.equal(await page.locator(".column.indirect").count(), 0);
    await page.locator("#search").fill("report who");
    await page.keyboard.press("Enter");
    assert.deepEqual(await lit("up"), ["out/clean:contact", "raw.csv:email"]);
    await page.reload();
    assert.deepEqual(await titles(page.locator(".column.chosen")), ["out/report:who"]);
  },

  async names(page) {
    const name = "</script><img src=x onerror=alert(1)>";
    await page.locator(".column", { hasText: name }).click();
    assert.equal(await page.locator("#panel h2").innerText(), name);
    await page.locator(".card .job").click();
    assert.ok((await page.locator("#panel pre").innerText()).includes(name));
    assert.equal(await page.locator("img").count(), 0);
  },

  async large(page) {
    assert.equal(await page.locator(".card").count(), 200);
    await page.locator("#search").fill("t105 c299");
    await page.keyboard.press("Enter");
    assert.equal(await page.locator(".card").count(), 10);
    assert.equal(await page.locator(".column:is(.up, .down)").count(), 9);
    assert.ok((await page.locator(".column.chosen").boundingBox()).height > 12, "too small to read");
  },
};

const [scenario, file] = process.argv.slice(2);
const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync) });
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 800 }, offline: true });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith("file:") || faults.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  assert.deepEqual(faults, []);
  await scenarios[scenario](page);
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
