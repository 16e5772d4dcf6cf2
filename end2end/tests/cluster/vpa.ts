import { expect } from "@playwright/test";
import {
  card,
  confirm,
  drawnSeries,
  expectAccessible,
  kubectl,
  open,
  signIn,
  signInToApprove,
  test,
} from "../support.ts";

const vpaModes = () => kubectl("verticalpodautoscalers", "-o", "jsonpath={.items[*].spec.updatePolicy.updateMode}");

// It resizes `web`, so its file's name puts it after the tests that read `web`'s numbers.
test("an experiment is created, switched to auto, paused, and switched back", async ({ page }) => {
  await signInToApprove(page);
  await open(page, "./workloads/shop/Deployment/web");
  await expect(card(page, "app").first()).toContainText("832Mi", { timeout: 120_000 });
  await page.getByRole("link", { name: "Automate" }).click();
  await page.getByLabel("Minimum CPU").fill("0,1");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Create experiment" }).click();
  await expect(page.getByText("Nothing is written.")).toBeVisible();
  await expect(page.getByLabel("Minimum CPU")).toHaveValue("100m");
  const experiment = page.url();

  await page.getByRole("combobox", { name: "Mode", exact: true }).selectOption("auto");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("are not sized: migrate, logs, proxy");
  expect(vpaModes()).toBe("");
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(card(page, "web")).toContainText("Verified", { timeout: 90_000 });
  expect(vpaModes()).toBe("InPlaceOrRecreate");

  await open(page, experiment);
  await expect(card(page, "Timeline")).toContainText("app CPU 1 core → 800m. One step towards 340m.");
  const series = await drawnSeries(page.getByRole("img", { name: "CPU recommendation against" }));
  expect(series.slice(1).map(({ data }) => data.at(-1)?.[1])).toEqual([800, 800]);
  await expectAccessible(page);

  await page.getByRole("link", { name: "Experiments" }).first().click();
  await page.getByRole("button", { name: "Pause all automation" }).click();
  await expect.poll(vpaModes).toBe("Initial");
  await expectAccessible(page);
  await page.getByRole("link", { name: "shop.deployment.web" }).click();
  await expect(card(page, "Settings")).toContainText("app to 1 core and 2 GiB");
  await confirm(page, "Back to monitor");
  await expect.poll(vpaModes).toBe("");
});

test("a bulk job is previewed and run from its form", async ({ page }) => {
  await signIn(page, "admin", "./experiments/bulk");
  await page.getByLabel("Namespaces", { exact: true }).fill("back.*");
  await page.getByLabel("Not workloads").fill("ping, report");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(card(page, "Preview")).toContainText("3 workloads with 3 containers");
  await expect(page.locator("html")).toHaveAttribute("data-hydrated", "true");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Start job" }).click();
  await expect(page.getByText("3 created")).toBeVisible();
  await expectAccessible(page);
});
