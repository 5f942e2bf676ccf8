// Visits the dashboard or a report in Chromium: node browser.js VISIT URL SCENE_FOLDER SCREENSHOT_FOLDER

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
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
  await page.screenshot({ path: path.join(screenshots, `${visit}-${name}.png`), fullPage: true });
  await page.evaluate(axe.source);
  const { violations } = /** @type {axe.AxeResults} */ (await page.evaluate("axe.run()"));
  assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], name);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
}

/** @type {(page: Page) => Promise<void>} */
async function assertLabelsFit(page) {
  const faults = await page.evaluate(() => [...document.querySelectorAll("figure")].flatMap((figure) => {
    const frame = figure.getBoundingClientRect();
    const labels = [...figure.querySelectorAll("text")].filter((text) => text.checkVisibility());
    const boxes = labels.map((text) => text.getBoundingClientRect());
    const isHit = (/** @type {DOMRect} */ box) => boxes.some((other) => other !== box
      && box.left < other.right && other.left < box.right && box.top + 2 < other.bottom && other.top + 2 < box.bottom);
    return labels.filter((_, at) => isHit(boxes[at]) || boxes[at].left < frame.left || boxes[at].right > frame.right)
      .map((text) => text.textContent);
  }));
  assert.deepEqual(faults, [], "labels overlap or leave their chart");
}

/** @type {(page: Page, mostSheets: number) => Promise<void>} */
async function inspectEveryWay(page, mostSheets) {
  await inspect(page, "light");
  await page.emulateMedia({ colorScheme: "dark" });
  await inspect(page, "dark");
  const printed = await page.pdf({ path: path.join(screenshots, `${visit}.pdf`), format: "A4" });
  const sheets = printed.toString("latin1").match(/\/Type \/Page\b/g)?.length ?? 0;
  assert.ok(sheets > 0 && sheets <= mostSheets, `${sheets} sheets`);
  await page.emulateMedia({ media: "print" });
  // It is found and read in one step, since a live page may replace its charts at any moment.
  const style = await page.evaluate(() => {
    const { breakInside, backgroundColor, printColorAdjust } = getComputedStyle(document.querySelectorAll("figure")[0]);
    return [breakInside, backgroundColor, printColorAdjust];
  });
  assert.deepEqual(style, ["avoid", "rgb(255, 255, 255)", "exact"], "printed charts are whole, light and keep their keys");
  await page.emulateMedia({ media: null });
  await page.setViewportSize(PHONE);
  await inspect(page, "phone");
  await assertLabelsFit(page);
}

/** Has the test that started this visit do something. @param {string} action */
async function please(action) {
  console.log(`please ${action}`);
  await once(process.stdin.resume(), "data");
  process.stdin.pause();
}

/** @type {(file: string) => string} */
const read = (file) => fs.readFileSync(path.join(scene, file), "utf8");

/** @type {(page: Page, selector: string) => Promise<void>} */
async function tabTo(page, selector) {
  for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
    assert.ok(presses < 120, `Tab never reaches ${selector}`);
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
    assert.equal(await page.locator("#partitions, #budgets").filter({ visible: true }).count(), 0);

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

    const focused = () => page.locator("#jobs td button:focus").innerText();
    const [before, queue] = [await focused(), JSON.parse(read("queue.json"))];
    queue.jobs.unshift({ id: "latecomer", cpus: 64, memory_mib: 1 });
    replace("queue.json", JSON.stringify(queue));
    await sees(page, "#jobs", "no size offers 64 CPUs");
    assert.equal(await focused(), before, "the focus left its job");
    await sees(page, "#troubles", "1 job can never run here. Job latecomer:");
    await sees(page, "#figure-jobs", "3 more nodes would be bought");
    await page.getByLabel("Filter nodes").fill("busy");
    await page.reload();
    await sees(page, "#nodes", "1 to 3 of 3");
    await sees(page, "#charts", "−20 h");
    assert.equal(await page.getByLabel("Filter nodes").inputValue(), "busy");
    await sees(page, "#running", "0.25");

    replace("queue.json", "not JSON");
    await sees(page, "#troubles", "Listing queue fails");
    await sees(page, "h1", "needs attention");
    await inspectEveryWay(page, 3);

    await page.context().setOffline(true);
    await sees(page, "#lost", "does not answer");
    await page.context().setOffline(false);
    await sees(page, "#link", "Live");
  },

  async teams(page) {
    await sees(page, "#partitions", "of 7");
    await sees(page, "#budgets tbody tr:first-child", "account <b>poor");
    await sees(page, "#budgets tbody tr:first-child", "holds jobs back");
    await sees(page, '#jobs td[data-title="Account"]', "<b>poor");
    await sees(page, "#jobs", "the budget of account <b>poor would not pay");
    assert.equal(await page.locator("#running").getByText("Account", { exact: true }).isVisible(), false);
    await page.locator("#spend-by").getByLabel("Account").check();
    await inspectEveryWay(page, 3);
    await page.locator("#budgets").getByRole("button", { name: "Next" }).click();
    await sees(page, "#budgets", "9 to 10 of 10");
  },

  async orders(page) {
    /** @type {(within: string, name: string) => Promise<void>} */
    const press = (within, name) => page.locator(within).getByRole("button", { name, exact: true }).first().click();
    const give = async (/** @type {string} */ within, /** @type {string} */ verb) => {
      await press(within, verb);
      await press("#confirmation", verb);
      await press("#confirmation", "Close");
    };
    await press("header", "Pause");
    await page.keyboard.type(`${read("token")}\n`);
    await sees(page, "#outcome", "That is not the admin token");
    await inspect(page, "confirmation");
    await page.keyboard.type(`${read("admin-token")}\n`);
    await press("#confirmation", "Close");
    await sees(page, "h1", "paused");
    await give("header", "Resume");
    await press("#nodes", "Drain");
    await press("#confirmation", "Cancel");
    await give("#nodes", "Hold");
    await sees(page, "#nodes", "busy, held");
    await give("#nodes", "Drain");
    await sees(page, "#nodes", "draining, by order");
    const { items } = await (await page.request.get(`${url}api/v1/events`)).json();
    assert.equal(items.filter((/** @type {{ kind: string }} */ { kind }) => kind === "steered").length, 4);
  },

  async restart(page) {
    await sees(page, "#gate", "A token is needed");
    await inspect(page, "token");
    await page.keyboard.type("wrong\n");
    await sees(page, "#refusal", "That token is wrong");
    await page.keyboard.type(` ${read("token")} \n`);
    await sees(page, "#figure-nodes", "4 busy");
    await page.reload();
    await sees(page, "#figure-jobs", "31");
    assert.equal(page.url(), url);

    await please("freeze");
    await sees(page, "#lost", "This page shows the pool as it was at").finally(() => please("thaw"));
    await sees(page, "#link", "Live");
    await please("stop");
    await sees(page, "#lost", "cannot be reached (HTTP 502)");
    assert.equal(await page.locator("h1 .badge").isVisible(), false);
    await inspect(page, "stopped");

    const script = read("answer.sh");
    replace("answer.sh", "echo out of order >&2; exit 1");
    await please("start");
    await sees(page, "#figure-nodes", "4 in an unknown state");
    await sees(page, "#figure-jobs", "Unknown");
    await sees(page, "#troubles", "out of order");
    await sees(page, "#events", "it has stopped");
    await sees(page, "#events", "it has started again");
    await inspect(page, "unknown");
    replace("answer.sh", script);
    await sees(page, "#figure-nodes", "4 busy");

    await page.getByRole("button", { name: "Sign out" }).click();
    await sees(page, "#gate", "A token is needed");
    replace("nodetide.toml", read("nodetide.toml").replace(/^.*token_file.*$/gm, ""));
    await please("stop");
    await please("start");
    await page.reload();
    await sees(page, "#refusal", "without [http] token_file");
    assert.equal(await page.locator("#token").isVisible(), false);
  },

  async slurm(page) {
    await sees(page, "#figure-nodes", "1 busy");
    await sees(page, "#running", "root");
    await page.locator('#running td[data-title="Cost so far"]').getByText(/^<?\d/).waitFor();
    await sees(page, "#troubles", "can never run here. Job 2:");
    await inspect(page, "light");
  },

  async report(page) {
    await sees(page, "figure", "some never ran");
    await inspectEveryWay(page, 6);
    await page.getByText("Under a cap of 3.00", { exact: true }).click();
    await sees(page, "details[open] .warning", "never ran");
  },

  async large(page) {
    await sees(page, "#nodes", "1 to 15 of 10,000");
    console.log(`shown ${Math.round(await page.evaluate(() => performance.now()))} ms after the request`);
    assert.ok((await page.locator("*").count()) < 3500);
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
