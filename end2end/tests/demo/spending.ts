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

  const row = page.getByRole("row", { name: "nights" });
  // The page refreshes by itself too, but seldom.
  const comesToShow = (text: RegExp) =>
    expect(async () => {
      await open(page, "./sleep");
      await expect(row).toContainText(text, { timeout: 2_000 });
    }).toPass({ timeout: 80_000 });
  await comesToShow(/Asleep.*[1-9]\d* of/);
  await expectAccessible(page);
  await row.getByRole("button", { name: "Keep awake" }).click();
  await expect(row).toContainText("Kept awake");
  await comesToShow(/Kept awake.*0 of/);
  await confirm(row, "End");
  await expect(row.getByRole("button")).toHaveCount(0);
});
