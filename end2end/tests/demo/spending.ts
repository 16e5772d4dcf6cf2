import { expect } from "@playwright/test";
import { card, confirm, expectAccessible, open, test } from "../support.ts";

test("a team's costs lead to its workloads, and its budget is set there", async ({ page }) => {
  await open(page, "./teams");
  await page.getByRole("rowheader").getByRole("link", { name: "trust" }).click();
  await page.getByLabel("For a month").fill("700");
  await page.getByRole("button", { name: "Save budget" }).click();
  await expect(page.getByText("On course for")).toBeVisible();
  await open(page, "./teams");
  await expect(page.getByRole("row", { name: "trust" })).toContainText("Heading over");
});

test("a schedule is previewed, approved, kept awake and ended", async ({ page }) => {
  await open(page, "./sleep");
  await page.getByLabel("Name", { exact: true }).fill("nights");
  await page.getByLabel("Namespaces").fill("staging");
  await page.getByLabel("Time zone").fill("Asia/Tokyo");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(card(page, "New schedule")).toContainText("would sleep for 108 hours a week");
  await page.getByRole("button", { name: "Propose schedule" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(page.getByRole("button", { name: "Approve" })).toBeHidden();

  await open(page, "./sleep");
  const row = page.getByRole("row", { name: "nights" });
  await expect(row).toContainText(/Asleep.*[1-9]\d* of/, { timeout: 60_000 });
  await expectAccessible(page);
  await row.getByRole("button", { name: "Keep awake" }).click();
  await expect(row).toContainText(/Kept awake.*0 of/, { timeout: 60_000 });
  await confirm(row, "End");
  await expect(row.getByRole("button")).toHaveCount(0);
});
