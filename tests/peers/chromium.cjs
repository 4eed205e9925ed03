// One tab of the Chromium that is on the PATH.
const { createHash, X509Certificate } = require("node:crypto");
const { existsSync, readFileSync } = require("node:fs");
const { delimiter, join } = require("node:path");
const { chromium } = require("playwright-core");

let browser;
let page;

async function start() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  if (!executablePath) {
    throw new Error("chromium is not on the PATH: run tests/run");
  }
  const { publicKey } = new X509Certificate(readFileSync("tls.crt"));
  const spki = publicKey.export({ type: "spki", format: "der" });
  const args = [
    // Chromium takes no CA file, so it is told to trust this one key.
    `--ignore-certificate-errors-spki-list=${createHash("sha256").update(spki).digest("base64")}`,
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
  ];
  browser = await chromium.launch({ executablePath, args });
  page = await browser.newPage();
}

async function press(name) {
  const loaded = page.waitForEvent("load");
  await page.getByRole("button", { name, exact: true }).click();
  await loaded;
}

require("./puppet.cjs")({
  start,
  press,
  open: async (url) => void (await page.goto(url)),
  type: (text) => page.getByRole("textbox").fill(text),
  url: () => page.url(),
  text: () => page.innerText("body"),
  count: (selector) => page.locator(selector).count(),
  frameText: (name) => page.frame(name).innerText("body"),
  close: () => browser.close(),
});
