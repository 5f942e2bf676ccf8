// Visits a running daemon's dashboard in Chromium: node browser.js VISIT URL SCENE_FOLDER SCREENSHOT_FOLDER

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const [visit, url, scene, screenshots] = process.argv.slice(2);
const PHONE = { width: 360, height: 740 };

/** @type {(page: Page, within: string, text: string) => Promise<void>} */
const sees = (page, within, text) => page.locator(within).getByText(text).first().waitFor();

/** @type {(page: Page, name: string) => Promise<void>} */
async function inspect(page, name) {
  await page.screenshot({ path: path.join(screenshots, `dashboard-${name}.png`), fullPage: true });
  await page.evaluate(axe.source);
  const { violations } = /** @type {axe.AxeResults} */ (await page.evaluate("axe.run()"));
  assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], name);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
}

/** @type {(page: Page, selector: string) => Promise<void>} */
async function tabTo(page, selector) {
  for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
    assert.ok(presses < 80, `Tab never reaches ${selector}`);
    await page.keyboard.press("Tab");
  }
}

/** @type {(file: string, text: string) => void} */
function replace(file, text) {
  fs.writeFileSync(path.join(scene, "part"), text);
  fs.renameSync(path.join(scene, "part"), path.join(scene, file));
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const visits = {
  async odd(page) {
    for (const section of ["#nodes", "#jobs", "#events"]) {
      await sees(page, section, "<img src=x onerror=alert(1)>");
      await sees(page, section, '=HYPERLINK("x")');
    }
    await sees(page, "#figure-nodes", "3 busy");
    assert.equal(await page.locator("#charts figure").count(), 4);

    await tabTo(page, "#span input");
    const redrawn = page.waitForResponse(/span_s=86400/);
    await page.keyboard.press("ArrowRight");
    await redrawn;
    await sees(page, "#charts", "−20 h");
    await tabTo(page, "#jobs td button");
    await page.keyboard.press("Enter");
    await sees(page, "#why", "<img src=x");
    assert.equal(await page.locator("img").count(), 0);
    await page.keyboard.press("Escape");

    const queue = JSON.parse(fs.readFileSync(path.join(scene, "queue.json"), "utf8"));
    queue.jobs.push({ id: "latecomer", cpus: 64, memory_mib: 1 });
    replace("queue.json", JSON.stringify(queue));
    await sees(page, "#jobs", "no size offers 64 CPUs");
    assert.equal(await page.locator("#jobs td button:focus").count(), 1, "a refresh took the focus away");
    replace("queue.json", "not JSON");
    await sees(page, "#sources", "failing");

    await inspect(page, "light");
    await page.emulateMedia({ colorScheme: "dark" });
    await inspect(page, "dark");
    await page.setViewportSize(PHONE);
    await inspect(page, "phone");

    await page.context().setOffline(true);
    await sees(page, "#link", "does not answer");
    await page.context().setOffline(false);
    await sees(page, "#link", "Live");
  },

  async token(page) {
    await sees(page, "#gate", "A token is needed");
    await inspect(page, "token");
    await page.keyboard.type("wrong\n");
    await sees(page, "#refusal", "authorization error");
    await page.keyboard.type(` ${fs.readFileSync(path.join(scene, "token"), "utf8")} \n`);
    await sees(page, "#nodes", "lab-a-1");
    await page.reload();
    await sees(page, "#nodes", "lab-a-1");
    assert.equal(page.url(), url);
  },

  async large(page) {
    await sees(page, "#nodes", "1 to 15 of 10,000");
    console.log(`shown ${Math.round(await page.evaluate(() => performance.now()))} ms after the request`);
    assert.ok((await page.locator("*").count()) < 1500);
    await tabTo(page, "#nodes .next");
    await page.keyboard.press("Enter");
    await sees(page, "#nodes", "16 to 30 of 10,000");
    await page.getByRole("button", { name: "Older" }).click();
    await page.locator("#events .previous[aria-disabled=false]").waitFor();
    await inspect(page, "large");
    await page.getByLabel("Filter nodes").fill("lab-a-9999");
    await sees(page, "#nodes", "1 to 1 of 1");
    await page.getByRole("button", { name: "lab-a-9999" }).click();
    await sees(page, "#why", "lab-a-9999");
  },
};

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(90000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script opened "${dialog.message()}"`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(`loaded ${request.url()}`));
  await page.goto(url);
  await visits[visit](page).finally(() => assert.deepEqual(faults, []));
} finally {
  await browser.close();
}
