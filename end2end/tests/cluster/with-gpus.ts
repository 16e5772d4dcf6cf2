import { join } from "node:path";
import { expect } from "@playwright/test";
import { card, drawnSeries, expectAccessible, kubectl, kubectlRun, open, signInToApprove, test } from "../support.ts";

// This adds nodes, so the file's name puts it after the tests that count them.
test("from GPU advice to a verified layout", async ({ page }) => {
  test.setTimeout(360_000);
  kubectlRun("--namespace=", "apply", "-f", join(import.meta.dirname, "../../manifests/gpus.yaml"));
  await signInToApprove(page);
  await expect(async () => {
    await open(page, "./gpus");
    await expect(page.getByRole("row", { name: "embed" })).toContainText("Move to 1g.10gb", { timeout: 5_000 });
  }).toPass({ timeout: 120_000 });
  await expectAccessible(page);
  await page.getByRole("link", { name: "embed" }).click();
  const [memory] = await drawnSeries(page.getByRole("img", { name: "Box plot of GPU memory" }));
  expect(memory?.data[0]?.[4]).toBe(6);
  await page.getByRole("button", { name: "Propose this slice" }).click();
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("Apply a layout plan");

  await open(page, "./gpus/plan");
  await expect(page.getByText("2 → 1")).toBeVisible();
  await page.getByRole("button", { name: "Propose this plan" }).click();
  await expect(card(page, "embed")).toContainText("nvidia.com/mig-1g.10gb");
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(page.getByText("The node advertises the new layout")).toBeVisible({ timeout: 90_000 });
  await expect(card(page, "embed")).toContainText("Verified", { timeout: 90_000 });
  expect(kubectl("pods", "--namespace=ml", "-o", "jsonpath={..limits}")).toContain("nvidia.com/mig-1g.10gb");

  await open(page, "./gpus");
  await expect(card(page, "Cards").getByRole("listitem").filter({ hasText: "1g.10gb" })).toHaveCount(7);
});
