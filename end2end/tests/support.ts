import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

/** Collects what a page must never do: log an error, crash, or reach another origin. */
export function watchForFaults(page: Page): string[] {
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error") faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(`outside request: ${request.url()}`);
  });
  return faults;
}

/** A test fails if any fault is left in `faults` at its end. */
export const test = base.extend<{ faults: string[] }>({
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
  await expect(chart.locator("canvas")).toBeVisible();
  return chart.evaluate((element) => {
    type Drawing = { getOption(): { series: Series[] } };
    const { echarts } = globalThis as unknown as { echarts: { getInstanceByDom(surface: unknown): Drawing } };
    const { series } = echarts.getInstanceByDom(element.shadowRoot?.firstElementChild).getOption();
    return series.map(({ name, data }) => ({ name, data }));
  });
}

export function card(page: Page, title: string): Locator {
  return page.locator("section").filter({ has: page.getByRole("heading", { name: title, exact: true }) });
}
