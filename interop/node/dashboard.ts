import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { Redis } from "ioredis";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { address } from "./server.ts";

const HOSTILE = "<img src=x onerror=alert(1)>:";
const VALUE = "a value that no page may show".padEnd(200, ".");

const site = `http://127.0.0.1:${process.env.EBB_HTTP_PORT}/`;
const redis = new Redis({ ...address, enableAutoPipelining: true });
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(async () => {
  redis.disconnect();
  await browser.close();
});

/** Opens the page, and lists what it should never do. */
async function open(options: BrowserContextOptions = {}): Promise<[Page, string[]]> {
  const page = await browser.newPage(options);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("request", (request) => request.url().startsWith(site) || faults.push(request.url()));
  await page.goto(site);
  return [page, faults];
}

async function ask(page: Page, key: string, state: string): Promise<string> {
  await page.getByLabel("Key", { exact: true }).fill(key);
  await page.getByRole("button", { name: "Ask" }).click();
  await page.locator("#story strong", { hasText: state }).waitFor();
  return page.locator("#story").innerText();
}

test("the chart library is the published one", async () => {
  for (const name of ["dist/uPlot.iife.min.js", "dist/uPlot.min.css", "LICENSE"]) {
    const published = await readFile(
      new URL(`node_modules/uplot/${name}`, import.meta.url),
      "utf8",
    );
    assert.equal(
      await (await fetch(`${site}uplot/${name.replace("dist/", "")}`)).text(),
      published,
    );
  }
});

test("a new server says that it has too little data for a curve", async () => {
  const [page, faults] = await open();
  await page.locator("#curve-note", { hasText: "Not enough data yet" }).waitFor();
  assert.equal(await page.locator("#used-note").innerText(), "with no limit");
  assert.deepEqual(faults, []);
  await page.close();
});

test("traffic fills every chart, and names stay text", async () => {
  await redis.config("SET", "maxmemory", "4mb", "maxmemory-policy", "allkeys-lru");
  const [page, faults] = await open();
  await page.locator("#used", { hasText: "B" }).waitFor();
  const reads = [...Array(40_000).keys()].map((step) => `user:${step % 20_000}`);
  await Promise.all(reads.map((key) => redis.set(key, VALUE, "EX", 500, "NX", "GET")));
  await Promise.all(
    [...Array(300).keys()].flatMap((step) => [
      redis.set(`${HOSTILE}${step}`, VALUE),
      redis.set(Buffer.from(`\xff\n:${step}`, "latin1"), VALUE),
    ]),
  );
  await redis.set("lease", VALUE, "PX", 1);
  for (const chart of ["memory", "hit-ratio", "removals", "lag"]) {
    await page.locator(`#${chart} .u-series:nth-child(2) .u-value`, { hasText: /\d/ }).waitFor();
  }
  await page.getByLabel("Depth").selectOption("2");
  await page.locator("#curve .u-legend", { hasText: /4 MB.*%/ }).waitFor();
  await page.locator("#expiries .u-legend", { hasText: "10m" }).waitFor();
  await page.locator("#prefixes code", { hasText: "img" }).waitFor();
  const prefixes = await page.locator("#prefixes code").allTextContents();
  assert.deepEqual(new Set(prefixes), new Set(["user:", HOSTILE, '"\\xff\\n:"']));
  assert.match(await page.locator("#advice").innerText(), /twice the memory, 8 MB/);

  assert.match(await ask(page, `${HOSTILE}1`, "Live"), /^<img src=x.*has no TTL/s);
  assert.match(await ask(page, "lease", "Expired"), /It expired/);
  assert.match(await ask(page, '"\\xff\\n:1"', "Live"), /allkeys-lru/);
  assert.match(await ask(page, "a+b & c", "Unknown"), /^a\+b & c/);
  assert.equal(await page.locator("img").count(), 0);
  assert.ok(!(await page.content()).includes(VALUE.slice(0, 20)));
  assert.deepEqual(faults, []);
  await page.close();
});

test("it fits a phone", async () => {
  const [page] = await open({ viewport: { width: 360, height: 740 } });
  await page.locator("#prefixes tr").first().waitFor();
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  await page.close();
});

test("a user sees only what the ACL allows, and is told when shut out", async () => {
  await redis.acl(
    "SETUSER",
    "viewer",
    "on",
    ">pass",
    "~user:*",
    "+info",
    "+memory",
    "-memory|prefixes",
  );
  await redis.config("SET", "requirepass", "secret");
  const [page] = await open({ httpCredentials: { username: "viewer", password: "pass" } });
  await page.locator("#prefixes-note", { hasText: "NOPERM" }).waitFor();
  await ask(page, "user:19999", "Live");
  await page.getByLabel("Key", { exact: true }).fill("lease");
  await page.keyboard.press("Enter");
  await page.locator("#story", { hasText: "NOPERM" }).waitFor();
  await redis.acl("SETUSER", "viewer", "-info");
  await page.getByRole("alert").filter({ hasText: "not up to date" }).waitFor();
});
