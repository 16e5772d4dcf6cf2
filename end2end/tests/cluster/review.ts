import { pathToFileURL } from "node:url";
import { expect } from "@playwright/test";
import {
  card,
  confirm,
  drawnSeries,
  expectAccessible,
  expectRefusal,
  kubectl,
  open,
  PASSWORD,
  signIn,
  test,
} from "../support.ts";

/** The memory limit of each of `ledger`'s pods, from the API server. */
function ledgerLimits(): string {
  return kubectl("pods", "-l", "app=ledger", "-o", "jsonpath={.items[*].spec.containers[0].resources.limits.memory}");
}

test("one account proposes, another approves and undoes, and a report opens signed out", async ({
  page,
  visitor,
  faults,
}) => {
  await signIn(page, "admin", "./settings");
  for (const [name, role, namespace] of [
    ["developer", "Proposer", "shop"],
    ["sre", "Approver", "All namespaces"],
  ]) {
    await page.getByLabel("Name", { exact: true }).fill(name);
    await page.getByRole("combobox", { name: "Role" }).selectOption(role);
    // The namespaces are offered once the cluster has been read.
    await expect(async () => {
      if ((await page.getByLabel(namespace, { exact: true }).count()) === 0) await open(page, "./settings");
      await page.getByLabel(namespace, { exact: true }).check({ timeout: 1000 });
    }).toPass();
    await page.getByLabel("Password").fill(PASSWORD);
    await page.getByRole("button", { name: "Add account" }).click();
    await expect(page.getByRole("rowheader", { name })).toBeVisible();
  }
  await expect(page.getByRole("row", { name: "developer" })).toContainText("proposer:shop");

  await page.getByLabel("Name", { exact: true }).fill("SRE");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.getByLabel("All namespaces").check();
  await page.getByRole("button", { name: "Add account" }).click();
  await expect(page.getByLabel("Name", { exact: true })).toHaveAccessibleDescription(/exists already/);
  await expectRefusal(faults, 400);
  await page.getByRole("button", { name: "Delete sre" }).click();
  await expect(page.getByRole("alertdialog")).toContainText("API tokens are revoked");
  await page.getByRole("button", { name: "No, go back" }).click();
  await expect(page.getByRole("row", { name: "sre" })).toContainText("approver");
  await page.getByRole("link", { name: "Edit sre" }).click();
  await page.getByRole("combobox", { name: "Another role" }).selectOption("Admin");
  await page.getByLabel("Also by prefix").last().fill("team-*");
  await page.getByRole("button", { name: "Save account" }).click();
  await expect(page.getByRole("row", { name: "sre" })).toContainText("approver; admin:team-*");
  await page.getByLabel("Reports may open without an account").check();
  await page.getByRole("button", { name: "Save policy" }).click();
  await expect(page.getByText("Policy saved.")).toBeVisible();
  await expectAccessible(page);
  await page.getByRole("button", { name: "Sign out" }).click();
  await expectAccessible(page);

  await signIn(page, "developer", "./workloads");
  await expect(page.getByRole("row", { name: "ledger" })).toContainText("→", { timeout: 120_000 });
  await expect(page.getByText("backoffice")).toHaveCount(0);
  await page.getByLabel("Select Deployment shop/ledger").check();
  await page.getByRole("button", { name: "Propose selected" }).click();
  await page.getByLabel("Memory request of jvm").fill("2 GiB");
  await page.getByLabel("Memory limit of jvm").fill("2gi");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Submit for review" }).click();
  await expect(page.getByRole("group", { name: "Diff" })).toContainText(/- +memory: 3Gi\s+.*\+ +memory: 2Gi/s);
  await expect(page.getByRole("list", { name: "Checks" })).toContainText("The API server accepts the write");
  await expect(page.getByRole("button", { name: "Approve" })).toHaveCount(0);
  expect(ledgerLimits()).toBe("3Gi");

  const sre = await visitor();
  await signIn(sre, "sre", page.url());
  await sre.getByLabel("Comment").fill("The heap fits.");
  await expectAccessible(sre);
  await sre.getByRole("button", { name: "Approve" }).click();
  // The developer's page follows by itself.
  await expect(card(page, "ledger")).toContainText("Verified", { timeout: 60_000 });
  await expect(card(page, "Activity")).toContainText("The heap fits.");
  await expect.poll(ledgerLimits).toBe("2Gi");

  // The answer is held back until the page has drawn itself anew, and must still lead on.
  await sre.route("**/changes/act", async (route) => {
    const response = await route.fetch();
    await expect(sre.getByText("Its undo is")).toBeVisible();
    await route.fulfill({ response });
  });
  await expect(sre.getByRole("group", { name: "Before and after" })).toContainText("jvm: memory peak");
  await confirm(sre, "Undo");
  await expect(sre.getByRole("heading", { level: 1 })).toHaveText(/^Undo: /);
  await expect(card(sre, "ledger")).toContainText("Verified", { timeout: 60_000 });
  await expect.poll(ledgerLimits).toBe("3Gi");
  // The change and its undo each rolled the Deployment out, and the request was 2Gi between them.
  const owner = await visitor();
  await signIn(owner, "sre", new URL("../workloads/shop/Deployment/ledger?hours=1", sre.url()).href);
  const lines = await drawnSeries(card(owner, "jvm").getByRole("img", { name: "Line chart of memory" }));
  const points = (name: string) => lines.find((series) => series.name === name)?.data ?? [];
  expect(points("Plimsoll's change")).toHaveLength(2);
  expect(points("Rollout").length).toBeGreaterThanOrEqual(2);
  expect(points("Limit at the time").map(([, gib]) => gib)).toEqual([3, 3, 2, 2, 3, 3]);
  await sre.getByRole("link", { name: "Audit log" }).click();
  await expect(sre.getByRole("row", { name: "workload.written" })).toHaveCount(2);
  await expectAccessible(sre);

  await open(page, "./workloads/shop/Deployment/web");
  await page.getByRole("link", { name: "Share" }).click();
  await page.getByLabel("Opens without an account").check();
  await page.getByRole("button", { name: "Create report" }).click();
  const link = page.getByRole("link", { name: "Deployment shop/web" });
  const url = new URL((await link.getAttribute("href")) ?? "", page.url()).href;
  await expectAccessible(page);

  const stranger = await visitor();
  const boxPlot = () => drawnSeries(card(stranger, "app").getByRole("img", { name: "Box plot of memory" }));
  await stranger.goto(url);
  const drawn = await boxPlot();
  expect(drawn[0].data).toHaveLength(3);
  await expect(stranger.getByRole("link")).toHaveText([/HTML/, /CSV/, /JSON/]);
  await expectAccessible(stranger);
  const downloaded = stranger.waitForEvent("download");
  await stranger.getByRole("link", { name: "HTML" }).click();
  const file = test.info().outputPath("report.html");
  await (await downloaded).saveAs(file);
  await stranger.context().setOffline(true);
  await stranger.goto(pathToFileURL(file).href);
  expect(await boxPlot()).toEqual(drawn);

  await confirm(page, "Revoke");
  await expect(page.getByText("No reports")).toBeVisible();
  expect((await page.request.get(url)).status()).toBe(404);
});
