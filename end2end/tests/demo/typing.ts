import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, type Page } from "@playwright/test";
import { card, confirm, expectAccessible, expectRefusal, open, test, withholdWasm } from "../support.ts";

// These make changes in the demo, so the file's name puts them after the tests that read its numbers.
test.use({ timezoneId: "Asia/Tokyo" });

async function draft(page: Page, workload: string): Promise<void> {
  await open(page, `./workloads/${workload}`);
  await page.getByRole("button", { name: "Propose change" }).click();
  await expect(card(page, "Draft")).toBeVisible();
}

async function comment(page: Page, text: string): Promise<void> {
  await page.getByLabel("Comment").fill(text);
  await page.getByRole("button", { name: "Comment" }).click();
  await expect(card(page, "Activity")).toContainText(text);
  await expect(page.getByLabel("Comment")).toHaveValue("");
}

test("a draft is checked as it is typed, keeps its edits, and is no dead end", async ({ page, visitor, faults }) => {
  await draft(page, "payments/Deployment/ledger");
  const request = page.getByLabel("Memory request of").first();
  await expect(page.getByRole("img", { name: "Line chart of memory" }).first()).toBeVisible();
  await page.getByLabel("Memory limit of").first().fill("4Gi");
  await request.fill("5Gi");
  await request.blur();
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("Blocks");

  const other = await visitor();
  await open(other, page.url());
  await comment(other, "From a colleague.");
  await expect(card(page, "Activity")).toContainText("From a colleague.");
  await comment(page, "From the author.");
  await open(page, page.url());
  await expect(request).toHaveValue("5Gi");

  await page.getByRole("button", { name: "Submit for review" }).click();
  await expectRefusal(faults, 409);
  await comment(other, "The refusal outlasts this.");
  await expect(card(page, "Activity")).toContainText("The refusal outlasts this.");
  await expect(page.getByRole("alert")).toContainText("nobody could approve this");

  await request.fill("lots");
  await page.getByRole("button", { name: "Submit for review" }).click();
  await expect(request).toHaveAttribute("aria-invalid", "true");
  await expect(request).toBeFocused();
  await expectRefusal(faults, 400);
  await expectAccessible(page);
  await request.fill("3Gi");
  await page.getByRole("button", { name: "Submit for review" }).click();
  await confirm(page, "Reject");
  await page.getByRole("button", { name: "Copy to a new draft" }).click();
  await expect(request).toHaveValue("3Gi");
});

test("a window is typed in the reader's zone, outlasts a comment, and is not dropped by accident", async ({
  page,
  faults,
}) => {
  await draft(page, "payments/Deployment/ledger");
  await page.getByRole("button", { name: "Submit for review" }).click();
  const start = page.getByRole("textbox", { name: "Not before (Asia/Tokyo)" });
  await start.fill("2100-01-01T09:00");
  await comment(page, "Next century.");
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(page.locator(".banner time").last()).toHaveText("1 Jan 2100, 09:00 GMT+9");
  await expect(page.locator(".banner time").last()).toHaveAttribute("title", "1 Jan 2100, 00:00 UTC");
  await expect(start).toHaveValue("2100-01-01T09:00");

  await start.fill("");
  await page.getByRole("button", { name: "Set window" }).click();
  await expect(start).toBeFocused();
  await expectRefusal(faults, 400);
  await expect(page.getByText("0 of 1 written")).toBeVisible();
  await confirm(page, "Apply now");
  await expect(page.getByText("1 of 1 written")).toBeVisible();
});

test("a save from before a colleague's is refused, and keeps what was typed", async ({ page, visitor, faults }) => {
  await open(page, "./experiments/new?namespace=storefront&workload=image-resizer");
  await page.getByRole("button", { name: "Create experiment" }).click();
  await page.getByRole("button", { name: "Save" }).waitFor();
  await page.getByLabel("Threshold").fill("25");
  const other = await visitor();
  await open(other, page.url());
  await other.getByRole("combobox", { name: "Mode", exact: true }).selectOption("auto");
  await other.getByRole("button", { name: "Save" }).click();
  await expect(other.getByRole("list", { name: "Checks" })).toBeVisible();

  await page.getByRole("button", { name: "Save" }).click();
  // A refresh may have brought the waiting change, and with it the question.
  const question = page.getByRole("button", { name: "Yes, save" });
  if (await question.isVisible()) await question.click();
  await expect(page.getByRole("alert")).toContainText("changed after you opened it");
  await expectRefusal(faults, 409);
  await expect(page.getByText("Not in effect yet")).toBeVisible();
  await expect(page.getByLabel("Threshold")).toHaveValue("25");
  await page.getByRole("button", { name: "Save these settings" }).click();
  await expect(page.getByRole("alertdialog")).toContainText("can then no longer be applied");
  await expectAccessible(page);
});

test("without WASM a refusal keeps what was typed, and stands by its field", async ({ page }) => {
  await withholdWasm(page);
  await page.goto("./nodes/prices");
  const pasted = "name,vcpu,memory_gib,on_demand\nm6i.2xlarge,8,32,free";
  await page.getByLabel("Or paste it").fill(pasted);
  await confirm(page, "Import this catalogue");
  await expect(page).toHaveURL(/__err/);
  await expect(page.getByLabel("Or paste it")).toHaveValue(pasted);
  await expect(page.getByLabel("Or paste it")).toBeFocused();
  await expect(page.getByLabel("Or paste it")).toHaveAccessibleDescription(/line 2/);
});

test("a mistake in the bulk form keeps the form, and one of two freezes is cancelled", async ({ page }) => {
  await open(page, "./experiments/bulk");
  await page.getByLabel("Namespaces", { exact: true }).fill("pay.*");
  await page.getByLabel("Labels", { exact: true }).fill("team");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(page.getByLabel("Labels", { exact: true })).toBeFocused();
  await expect(page.getByLabel("Namespaces", { exact: true })).toHaveValue("pay.*");
  await page.getByLabel("Labels", { exact: true }).fill("");
  await page.getByLabel("Not workloads").fill("(");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(page.getByLabel("Not workloads")).toHaveAccessibleDescription(/cannot be read/);

  await open(page, "./experiments");
  for (const [index, day] of ["02", "03"].entries()) {
    await page.getByRole("textbox", { name: "Freeze from" }).fill("2100-01-01T09:00");
    await page.getByLabel("Until").fill(`2100-01-${day}T09:00`);
    await page.getByRole("button", { name: "Schedule" }).click();
    await expect(page.getByRole("button", { name: "Cancel the freeze" })).toHaveCount(index + 1);
  }
  await confirm(page, "to 2 Jan 2100");
  await expect(page.getByRole("button", { name: "Cancel the freeze" })).toHaveCount(1);
  await expect(page.getByRole("button", { name: "Cancel the freeze" })).toHaveAccessibleName(/to 3 Jan 2100/);
});

test("a notification is muted from its row", async ({ page }) => {
  await open(page, "./notifications");
  await page.getByRole("button", { name: "Mute for a day" }).first().click();
  await page.getByRole("button", { name: "Unmute" }).click();
  await expect(page.getByText("The mute has ended.")).toBeVisible();
});

test("a destination is added, edited without its address, tested and deleted", async ({ page }) => {
  let calls = 0;
  const receiver = createServer((_, response) => response.end(String(++calls))).listen(0, "127.0.0.1");
  await once(receiver, "listening");
  await open(page, "./notifications");
  const destinations = card(page, "Destinations");
  await destinations.getByLabel("Name", { exact: true }).fill("chat");
  await destinations.getByLabel("Address").fill(`http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`);
  await destinations.getByLabel("All namespaces").uncheck();
  await destinations.getByLabel("monitoring").check();
  await destinations.getByRole("button", { name: "Add destination" }).click();
  await destinations.getByRole("link", { name: "Edit chat" }).click();
  await expect(destinations.getByRole("heading", { name: "Edit chat" })).toBeVisible();
  await destinations.getByLabel("Also by prefix").fill("team-*");
  await destinations.getByRole("button", { name: "Save destination" }).click();
  await expect(destinations.getByRole("row", { name: "chat" })).toContainText("in monitoring, team-*");
  await destinations.getByRole("button", { name: "Send a test" }).click();
  await expect(page.getByText("chat took the test.")).toBeVisible();
  expect(calls).toBeGreaterThan(0);
  await confirm(destinations, "Delete chat");
  await expect(destinations.getByRole("row")).toHaveCount(0);
  receiver.close().closeAllConnections();
});
