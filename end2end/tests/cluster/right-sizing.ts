import { expect } from "@playwright/test";
import { card, confirm, drawnSeries, expectAccessible, signIn, test } from "../support.ts";

/**
 * A box of `web`'s busier pod, from the rule that generated its history: any whole number of days holds each hour
 * equally often, so the quartiles are those of the hours 0 to 23.
 */
const box = (atHour: (hour: number) => number) => [0, 5, 11, 17, 23].map(atHour);

test("from the overview to a workload's box plots, on the real cluster", async ({ page }) => {
  await signIn(page, "admin", "./");
  const web = card(page, "Top savings").getByRole("row").filter({ hasText: "web" });
  // Two pods of app, logs and proxy with 50m and 64 MiB of overhead. The init container's 500m then sets the CPU.
  await expect(web).toContainText("2.7 cores → 1.1 cores", { timeout: 120_000 });
  await expect(web).toContainText("4.88 GiB → 2.25 GiB");
  // (1.6 cores × 0.032 + 2.625 GiB × 0.004) × 730 hours
  await expect(web).toContainText("$45");
  await expect(card(page, "Top risks").getByRole("row").nth(1)).toContainText("OOM-killed 2 times");
  await expectAccessible(page);

  await page.evaluate(() => document.body.classList.add("not-reloaded"));
  await web.getByRole("link").click();
  await expect(page).toHaveURL(/\/ops\/plimsoll\/workloads\/shop\/Deployment\/web$/);
  const app = card(page, "app").first();
  await expect(app.getByRole("row", { name: "CPU request" })).toContainText("340m");
  await expect(app.getByRole("row", { name: "Memory request" })).toContainText("832Mi");
  await expect(app).toContainText("memory would never have passed this request");
  await expect(page.locator("body")).toHaveClass("not-reloaded");

  const memory = await drawnSeries(app.getByRole("img", { name: "Box plot of memory" }));
  const gib = (mib: number) => Math.round((mib / 1024) * 100) / 100;
  const daily = box((hour) => gib(300 + 2 * hour));
  // The spike takes the place of a sample in hour 10, which moves the higher ranks on to the next hour.
  const spiked = [...[0, 5, 12, 18].map((hour) => gib(300 + 2 * hour)), gib(700)];
  expect(memory[0].data).toEqual([daily, daily, spiked]);
  expect(memory.slice(1).map(({ name, data }) => [name, data[0][1]])).toEqual([
    ["Current request", 2],
    ["Current limit", 2],
    ["Recommended request", gib(832)],
  ]);
  const cpu = await drawnSeries(app.getByRole("img", { name: "Box plot of CPU" }));
  expect(cpu[0].data[1].map(Math.round)).toEqual(box((hour) => 50 + 10 * hour));
  await expect(page.getByRole("group", { name: "Recommended YAML" })).toContainText("memory: 832Mi # was 2Gi");
  const backtests = card(page, "Backtest against VPA, KRR and Kruize").getByRole("table");
  await expect(backtests).toHaveCount(3 * 2);
  await expect(backtests.first().getByRole("row")).toHaveCount(7);
  await expectAccessible(page);

  await page.getByRole("link", { name: "Medium" }).click();
  await expect(page).toHaveURL(/\?term=medium$/);
  await expect(app.getByRole("row", { name: "Memory request" })).toContainText("448Mi");
  await page.goBack();
  await expect(app.getByRole("row", { name: "Memory request" })).toContainText("832Mi");
});

test("diagnostics name what is missing", async ({ page }) => {
  await signIn(page, "admin", "./");
  await page.getByRole("link", { name: "Diagnostics", exact: true }).click();
  await expect(page.getByRole("row", { name: "rollouts.argoproj.io" })).toContainText("OK");
  await expect(page.getByRole("row", { name: "kube_job_owner" })).toContainText("Fix: Scrape kube-state-metrics");
  await expectAccessible(page);
});

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("filters and forms still work under the base path", async ({ page }) => {
    await signIn(page, "admin", "./workloads", false);
    await page.getByRole("searchbox").fill("ledger");
    await page.getByRole("button", { name: "Filter" }).click();
    await expect(page.getByRole("rowheader")).toHaveText(/ledger/);

    await page.getByLabel("Select Deployment shop/ledger").check();
    await page.getByRole("button", { name: "Propose selected" }).click();
    await confirm(page, "Withdraw");
    await expect(card(page, "Activity")).toContainText("withdrawn");

    await page.goto("./settings");
    await page.getByLabel("Currency").fill("dollars");
    await page.getByRole("button", { name: "Save prices" }).click();
    await expect(page.getByRole("alert")).toContainText("three-letter currency code");
    await page.getByRole("button", { name: "Save prices" }).click();
    await expect(page.getByText("Savings are valued at these prices")).toBeVisible();
  });
});
