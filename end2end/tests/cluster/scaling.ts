import { expect } from "@playwright/test";
import { card, expectAccessible, kubectl, kubectlRun, open, signInToApprove, test } from "../support.ts";

// These add pods and a Scaler to the shop, so the file's name puts them after the tests that read its numbers.
test.beforeEach(({ page }) => signInToApprove(page));

test("a buffer for CI jobs is previewed, approved, held by placeholders and deleted", async ({ page }) => {
  await page.getByRole("link", { name: "Buffers" }).click();
  await page.getByRole("link", { name: "New buffer" }).click();
  await page.getByLabel("Namespace").fill("shop");
  await page.getByLabel("Name", { exact: true }).fill("ci");
  await page.getByLabel("Template's CPU").fill("0.5");
  await page.getByLabel("Chunks", { exact: true }).fill("2");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(page.getByRole("alert")).toContainText("needs both CPU and memory");
  await page.getByLabel("Template's memory").fill("1Gi");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(card(page, "Count by each rule")).toContainText("requests.cpu of quota compute has room");
  await expect(page.locator("html")).toHaveAttribute("data-hydrated", "true");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Propose as previewed" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  const status = () => kubectl("capacitybuffers", "-o", "jsonpath={.items[*].status.conditions[1].message}");
  await expect.poll(status, { timeout: 60_000 }).toBe("2 of 2 placeholders run.");

  await open(page, "./buffers");
  await expect(page.getByRole("row", { name: "ci" })).toContainText("2 of 2");
  await page.getByRole("link", { name: "ci", exact: true }).click();
  await expect(card(page, "Where the room is")).toContainText("chunk");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Propose deletion" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  await expect.poll(status).toBe("");
});

test("an HPA is converted, and its Scaler's operation is followed live", async ({ page, faults }) => {
  await page.getByRole("link", { name: "Scalers" }).click();
  await page.getByLabel("Hooks").fill("preScaleUp: [{name: warm, htp: {}}]");
  await page.getByRole("button", { name: "Propose the conversion" }).click();
  await expect(page.getByRole("alert")).toContainText("unknown field `htp`");
  expect(faults.splice(0)).toEqual([expect.stringContaining("status of 400")]);
  await page.getByLabel("Hooks").fill("");
  await page.getByRole("button", { name: "Propose the conversion" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  await expect.poll(() => kubectl("hpa", "-o", "jsonpath={.items[0].spec.scaleTargetRef.kind}")).toBe("Scaler");

  await open(page, "./scalers");
  await expect(card(page, "api")).toContainText("Idle");
  kubectlRun("patch", "hpa", "api", "-p", '{"spec": {"minReplicas": 3}}');
  await expect(card(page, "api")).toContainText("The target is at 3.", { timeout: 60_000 });
  await expectAccessible(page);
});
