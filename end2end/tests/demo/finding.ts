import { expect, type Locator } from "@playwright/test";
import { card, drawnSeries, open, test } from "../support.ts";

test("the keyboard finds a workload and a node, and links keep the term", async ({ page }) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await open(page, "./?term=medium");
  await expect(page.getByRole("link", { name: "Settings" })).toBeInViewport({ ratio: 1 });
  await expect(card(page, "Needs you").getByRole("button", { name: "Draft the change" })).toBeVisible();
  for (const [typed, url] of [
    ["image-resizer storefront", /Deployment\/image-resizer\?term=medium$/],
    ["general-14", /nodes\/named\/general-14\?term=medium$/],
  ] as const) {
    await page.keyboard.press("Control+k");
    await expect(page.getByLabel("Search everything")).toBeFocused();
    await page.keyboard.type(typed);
    await expect(page.locator(".hits")).toHaveAttribute("data-for", typed);
    await expect(page.locator(".hits a")).toHaveCount(1);
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(url);
  }
});

test("going back restores the ticks and the place in the list", async ({ page }) => {
  await open(page, "./workloads");
  const last = page.getByRole("row").last();
  await last.getByRole("checkbox").check();
  const place = await page.evaluate(() => scrollY);
  expect(place).toBeGreaterThan(300);
  await last.getByRole("link").click();
  await expect(card(page, "YAML")).toBeVisible();
  await page.goBack();
  await expect(last.getByRole("checkbox")).toBeChecked();
  await expect(page.getByRole("checkbox", { checked: true })).toHaveCount(1);
  await expect.poll(() => page.evaluate(() => scrollY)).toBe(place);
});

test("dragging across a chart zooms CPU and memory, and the address keeps the range", async ({ page }) => {
  await open(page, "./workloads/storefront/Deployment/image-resizer");
  const [cpu, memory] = ["CPU", "memory"].map((name) =>
    page.getByRole("img", { name: `Line chart of ${name}` }).first(),
  );
  const days = async () => {
    const { data } = (await drawnSeries(memory))[0];
    return (data[data.length - 1][0] - data[0][0]) / 86_400_000;
  };
  expect(await days()).toBeGreaterThan(14);
  expect((await drawnSeries(cpu)).map(({ name }) => name)).toContain("Pods");
  await cpu.hover({ position: { x: 200, y: 120 } });
  await page.mouse.down();
  await cpu.hover({ position: { x: 260, y: 120 } });
  await page.mouse.up();
  await expect(page).toHaveURL(/from=.*&to=/);
  await expect.poll(days).toBeLessThan(3);
  await open(page, page.url());
  await expect.poll(days).toBeLessThan(3);
  await cpu.getByText("Reset zoom").click();
  await expect.poll(days).toBeGreaterThan(14);
});

test("the cursor on the CPU chart also stands on the memory chart", async ({ page }) => {
  await open(page, "./workloads/storefront/Deployment/image-resizer");
  const [cpu, memory] = ["CPU", "memory"].map((name) =>
    page.getByRole("img", { name: `Line chart of ${name}` }).first(),
  );
  await drawnSeries(memory);
  const cursor = (chart: Locator) =>
    chart.evaluate((element) => {
      type Drawing = { getOption(): { xAxis: { axisPointer: { status: string; value: number } }[] } };
      const { echarts } = globalThis as unknown as { echarts: { getInstanceByDom(surface: unknown): Drawing } };
      const { status, value } = echarts.getInstanceByDom(element.shadowRoot?.firstElementChild).getOption()
        .xAxis[0].axisPointer;
      return status === "show" ? value : Number.NaN;
    });
  expect(await cursor(memory)).toBeNaN();
  await expect(async () => {
    await cpu.hover({ position: { x: 220, y: 120 } });
    await cpu.hover({ position: { x: 200, y: 120 } });
    expect(Math.abs((await cursor(memory)) - (await cursor(cpu)))).toBeLessThan(3_600_000);
  }).toPass({ timeout: 30_000 });
});

test("a table needs no sideways scrolling on a phone", async ({ page }) => {
  await page.setViewportSize({ width: 390, height: 800 });
  await open(page, "./workloads");
  const table = page.getByRole("group", { name: "Workloads" });
  expect(await table.evaluate((element) => element.scrollWidth - element.clientWidth)).toBe(0);
});
