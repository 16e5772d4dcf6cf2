import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { KUBECONFIG, PASSWORD_FILE } from "./servers.ts";

export const PASSWORD = readFileSync(PASSWORD_FILE, "utf8").trim();

/** Collects what a page must never do: log an error, crash, or reach another origin. */
function watchForFaults(page: Page, faults: string[] = []): string[] {
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error") faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!["127.0.0.1", ""].includes(new URL(request.url()).hostname)) faults.push(`outside request: ${request.url()}`);
  });
  return faults;
}

/** Takes the browser's own log line about a refusal with `status` out of `faults`. */
export async function expectRefusal(faults: string[], status: number): Promise<void> {
  await expect.poll(() => faults).toEqual([expect.stringContaining(`status of ${status}`)]);
  faults.length = 0;
}

/** A test fails if any fault is left in `faults` at its end. `visitor` opens a browser with no cookies. */
export const test = base.extend<{ faults: string[]; visitor: () => Promise<Page> }>({
  visitor: async ({ browser, faults }, use) => {
    const pages: Page[] = [];
    await use(async () => {
      const page = await (await browser.newContext()).newPage();
      watchForFaults(page, faults);
      pages.push(page);
      return page;
    });
    await Promise.all(pages.map((page) => page.context().close()));
  },
  faults: [
    async ({ page }, use) => {
      const faults = watchForFaults(page);
      await use(faults);
      expect(faults).toEqual([]);
    },
    { auto: true },
  ],
});

export async function open(page: Page, path: string): Promise<void> {
  await page.goto(path);
  await expect(page.locator("html")).toHaveAttribute("data-hydrated", "true");
}

/** Opens `path` by way of the sign-in form. */
export async function signIn(page: Page, name: string, path: string, hydrates = true): Promise<void> {
  await page.goto(path);
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(PASSWORD);
  await page.getByRole("button", { name: "Sign in" }).click();
  if (hydrates) await expect(page.locator("html")).toHaveAttribute("data-hydrated", "true");
}

/** Presses a button that asks first, and agrees. */
export async function confirm(within: Page | Locator, button: string): Promise<void> {
  await within.getByRole("button", { name: button }).click();
  await within.getByRole("alertdialog").getByRole("button", { name: "Yes" }).click();
}

export async function expectAccessible(page: Page): Promise<void> {
  const { violations } = await new AxeBuilder({ page }).analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html).join(" ")}`)).toEqual([]);
}

export interface Series {
  name: string;
  data: number[][];
}

/** The series that ECharts has really drawn in a chart element. */
export async function drawnSeries(chart: Locator): Promise<Series[]> {
  let series: Series[] = [];
  // The page may put a new element in the chart's place at any moment.
  await expect(async () => {
    series = await chart.evaluate((element) => {
      type Drawing = { getOption(): { series: Series[] } };
      const { echarts } = globalThis as unknown as { echarts: { getInstanceByDom(surface: unknown): Drawing } };
      const drawn = echarts.getInstanceByDom(element.shadowRoot?.firstElementChild).getOption();
      return drawn.series.map(({ name, data }) => ({ name, data }));
    });
  }).toPass({ timeout: 30_000 });
  await expect(chart.locator("canvas")).toBeVisible();
  return series;
}

/** Leaves the page with its plain scripts alone. */
export async function withholdWasm(page: Page): Promise<void> {
  const body = "export default () => {}; export const hydrate = () => {};";
  await page.route("**/app.js", (route) => route.fulfill({ contentType: "text/javascript", body }));
}

export function card(page: Page, title: string): Locator {
  return page.locator("section").filter({ has: page.getByRole("heading", { name: title, exact: true }) });
}

/** kubectl in the test cluster's `shop` namespace. */
export function kubectlRun(...words: string[]): string {
  return execFileSync("kubectl", ["--kubeconfig", KUBECONFIG, "-n", "shop", ...words], { encoding: "utf8" });
}

export function kubectl(...query: string[]): string {
  return kubectlRun("get", ...query);
}

/** Signs in as the admin, who may then approve their own changes. */
export async function signInToApprove(page: Page): Promise<void> {
  await signIn(page, "admin", "./settings");
  await page.getByLabel("Authors may approve their own changes").check();
  await page.getByRole("button", { name: "Save policy" }).click();
  await expect(page.getByText("Policy saved.")).toBeVisible();
}
