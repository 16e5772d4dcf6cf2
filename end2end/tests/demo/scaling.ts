import { expect } from "@playwright/test";
import { card, drawnSeries, expectAccessible, open, test } from "../support.ts";

test("an HPA's advice shows its replays, and a draft can leave the HPA alone", async ({ page }) => {
  await open(page, "./workloads/storefront/Deployment/product-page");
  const hpa = card(page, "HPA product-page");
  await expect(hpa.getByRole("row", { name: "CPU target" }).getByRole("cell")).toHaveText(["50", "82"]);
  const names = async (chart: string) =>
    (await drawnSeries(hpa.getByRole("img", { name: chart }))).map(({ name }) => name);
  expect(await names("Cores reserved")).toEqual(["Best values tried", "Today", "Performance", "Cost"]);
  expect(await names("pods that ran")).toEqual(["Ran", "Replayed, today's values", "Replayed, recommended"]);
  await expectAccessible(page);

  await page.getByRole("button", { name: "Propose change" }).click();
  const target = page.getByText("+CPU target (%): 82");
  const memory = page.getByRole("textbox", { name: /Memory request/i });
  await expect(target).toBeVisible();
  const ofBusierPods = await memory.inputValue();
  await page.getByLabel("Leave the HPA and the runtime's flags as they are").check();
  await page.getByRole("button", { name: "Save and check" }).click();
  await expect(target).toBeHidden();
  await expect(memory).not.toHaveValue(ofBusierPods);
});

test("the overview leads to what is held back, and why", async ({ page }) => {
  await open(page, "./");
  await page.getByRole("link", { name: "See why" }).click();
  await expect(page.getByRole("row", { name: "email" })).toContainText("another metric drives it");
});
