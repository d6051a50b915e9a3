// Tests the pages that page.sh has exported, through mouse and keyboard input.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
after(() => browser.close());

/** Opens the page `name` and calls `testBody` on it. Fails if the page logs an error or requests another URL. */
async function withPage(name, testBody, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 710 }, ...options });
  const [file, hash = ""] = name.split(/(?=#)/);
  const [url, problems] = [pathToFileURL(file).href, []];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(url + hash);
  await waitForPaint(page);
  await testBody(page);
  await waitForPaint(page);
  await page.close();
  assert.deepEqual(problems, []);
}

const waitForPaint = (page) => page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
const getFunctionNames = (page) => page.locator(".row .function").allTextContents();
const getCanvasImage = (page) => waitForPaint(page).then(() => page.evaluate(() => timeline.canvas.toDataURL()));

test("there is a lane for each thread and stream, and each call is drawn in its lane", () => withPage("small.html", async (page) => {
  const lanes = await page.evaluate(() => [...timeline.tops.keys()].map((lane) => lane.name));
  assert.deepEqual(lanes, ["thread 1", "thread 2", ...[1, 2, 3, 4, 5, 6].map((number) => `stream#${number}`)]);

  await page.keyboard.press("0");
  await waitForPaint(page);
  const [x, y, colour] = await page.evaluate(() => {
    const [x, y] = timeline.anchor(view.shown.findLast((call) => call.category === "kernel"));
    return [x, y, [...timeline.pen.getImageData(x, y - 6, 1, 1).data]];
  });
  assert.deepEqual(colour, [0x86, 0x59, 0xdd, 255]);
  await page.click("#canvas", { position: { x, y } });
  assert.match(await page.textContent("#details"), /stream#\d.*cuLaunchKernel add_bias/);
  assert.match(await page.textContent("[aria-selected=true]"), /cuLaunchKernel add_bias/);
}));

test("the page opens at the first finding, which is marked on both its calls", () => withPage("small.html", async (page) => {
  assert.match(await page.textContent("#details"), /cuMemcpyDtoHAsync_v2.*at .*pipeline\.c:\d+.*race/);
  const selected = await page.textContent(".row.error[aria-selected=true]");
  await page.locator("#details .finding .link").last().click();
  assert.notEqual(await page.textContent(".row.error[aria-selected=true]"), selected);
}));

test("search finds all of an object's calls, and a wait links to its event", () => withPage("small.html", async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type("mem#1");
  assert.deepEqual(await getFunctionNames(page), ["cuMemAllocAsync", "cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "cuMemFreeAsync"]);
  await page.fill("#search", "waitevent event#1");
  await page.keyboard.press("Enter");
  await page.click("#details .link");
  assert.match(await page.textContent("#details .call"), /^cuEventRecord\(event=event#1,/);
  await page.click("#details button.object");
  assert.equal(await page.textContent("#matches"), "4 found");

  await page.fill("#search", "cuCtxGetCurrent");
  assert.match(await page.textContent("#matches"), /^0 found, \d+ hidden/);
  await page.check("#queries");
  assert.match(await page.textContent("#matches"), /^[1-9]\d+ found$/);
}));

test("the wheel zooms, a drag pans, and a call can be linked to", () => withPage("large.html#1:5", async (page) => {
  assert.match(await page.textContent("#details"), /^Call 5 .*cuModuleLoadData/);
  const getVisibleRange = () => page.evaluate(() => [timeline.from, timeline.to - timeline.from]);
  const [[from, width], before] = [await getVisibleRange(), await getCanvasImage(page)];
  await page.mouse.move(900, 150);
  await page.mouse.down();
  await page.mouse.move(400, 150);
  await page.mouse.up();
  assert.ok((await getVisibleRange())[0] > from);
  await page.mouse.wheel(0, 100);
  await page.waitForFunction((width) => timeline.to - timeline.from > width * 1.2, width);
  assert.notEqual(await getCanvasImage(page), before);
}, { colorScheme: "dark" }));

test("a page with no finding opens on an overview of the kernels", () => withPage("correct.html", async (page) => {
  assert.match(await page.textContent("#details"), /^\d kernels?, launched \d+ times/);
  assert.equal(await page.textContent("#findings"), "No findings");
  assert.equal(await page.locator(".row.error").count(), 0);
  await page.click("#details summary");
  assert.match(await page.textContent("#details details"), /1 expected failure.*DEINITIALIZED: the process was exiting/);
  assert.match(await page.textContent("#details .finding.note"), /not checked.*--inputs/s);
  await page.click(".count-row button.kernel:has-text('anonymous')");
  assert.equal(await page.textContent("#details .kernel"), "(anonymous namespace)::add<float>");
  assert.match(await page.textContent("#matches"), /^[1-9]\d* found$/);
  await page.keyboard.press("Escape");
  assert.match(await page.textContent("#details"), /launched/);
}));

test("markup in a trace is escaped", () => withPage("hostile.html", async (page) => {
  await page.fill("#search", "cuLaunchKernel onerror");
  await page.keyboard.press("Enter");
  for (const part of ["#details", "#summary", ".row"]) assert.match(await page.textContent(part), /<\/script><img src=x/);
  assert.equal(await page.locator("img").count(), 0);
  await page.selectOption("#process", { index: 1 });
  await page.click("#canvas");
  await page.keyboard.press("ArrowDown");
  assert.match(await page.textContent("#summary"), /^0 calls .* cut off$/);
}));

test("a page of 100,000 calls has a small DOM and can show every call", (context) => withPage("large.html", async (page) => {
  await page.check("#queries");
  assert.match(await page.textContent("#summary"), /^100,0\d\d calls ·/);
  const times = await page.evaluate(() => {
    const measureTime = (action) => Math.min(...[1, 2, 3].map(() => {
      const start = performance.now();
      action();
      timeline.pen.getImageData(0, 0, 1, 1);
      return Math.round(performance.now() - start);
    }));
    const load = Math.round(performance.getEntriesByType("navigation")[0].domContentLoadedEventEnd);
    return { load, paintAll: measureTime(() => timeline.paint()), search: measureTime(() => searchFor("mem#7000")) };
  });
  context.diagnostic(`milliseconds: ${JSON.stringify(times)}`);
  assert.equal((await getFunctionNames(page)).length, 4);
  await page.fill("#search", ":999999");
  assert.match(await page.textContent("[aria-selected=true]"), /cuDevicePrimaryCtxRelease/);
  assert.ok((await page.locator("*").count()) < 2000);
}));

test("saves the screenshot for the docs", { skip: !process.env.PICTURE }, () => withPage("small.html", (page) => page.screenshot({ path: process.env.PICTURE })));
