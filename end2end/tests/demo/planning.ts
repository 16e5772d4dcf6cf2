import { expect } from "@playwright/test";
import { card, confirm, drawnSeries, expectAccessible, open, test } from "../support.ts";

// These change the demo's nodes and quotas, so the file's name puts them after the tests that read its numbers.
test("a node that can go is drained from the plan", async ({ page }) => {
  await open(page, "./");
  await page.getByRole("link", { name: "a month, from" }).first().click();
  const row = page
    .getByRole("row")
    .filter({ has: page.getByRole("checkbox") })
    .first();
  const node = await row.getByRole("link").first().innerText();
  await row.getByRole("checkbox").check();
  await page.getByRole("button", { name: "Drain selected" }).click();
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("Every pod has another node");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(card(page, node)).toContainText("It is empty", { timeout: 60_000 });
  await card(page, node).getByRole("link", { name: node }).click();
  await expect(page.getByText("cordoned")).toBeVisible();
});

test("a quota is drawn over the namespace's usage, and applied", async ({ page }) => {
  await open(page, "./namespaces");
  await page.getByRole("link", { name: "checkout" }).click();
  const series = await drawnSeries(page.getByRole("img", { name: "Box plot of CPU" }));
  expect(series.find(({ name }) => name === "Quota")?.data[0]?.[1]).toBe(56);
  await page.getByRole("button", { name: "Propose for after right-sizing" }).click();
  await expect(card(page, "compute")).toContainText("Right-size the workloads first");
  await page.goBack();
  await page.getByRole("button", { name: "Propose for today's requests" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(card(page, "compute")).toContainText("It is in force");
});

test("an imported file prices the what-if, and a NodePool edit warns of replacement", async ({ page }) => {
  await open(page, "./nodes/prices");
  const buffer = Buffer.from("Name;vCPU;Memory GiB;On-demand USD;Spot USD\r\nm6i.2xlarge;8;32;0,40;0,10\r\n");
  await page.getByLabel("Choose a CSV file").setInputFiles({ name: "prices.csv", mimeType: "text/csv", buffer });
  await expect(page.getByLabel("Or paste it")).toHaveValue(/m6i/);
  await confirm(page, "Import");
  await expect(page.getByText("The catalogue has 1 row.")).toBeVisible();
  await page.getByRole("link", { name: "What-if" }).click();
  await page.getByLabel("Spot, with on-demand fallback").check();
  await page.getByRole("button", { name: "Work it out" }).click();
  await expect(card(page, "Pool general")).toContainText("if spot runs out");

  await open(page, "./nodes/autoscalers");
  await card(page, "NodePool general").getByText("Edit limits").click();
  await page.getByLabel("Settings of general").fill("expireAfter: 24h");
  await card(page, "NodePool general").getByRole("button", { name: "Propose" }).click();
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("This replaces every node");
});
