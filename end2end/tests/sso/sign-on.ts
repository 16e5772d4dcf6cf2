import type { Server } from "node:http";
import { expect, type Page } from "@playwright/test";
import { card, expectAccessible, test } from "../support.ts";
import { startProvider } from "./provider.ts";

let provider: Server;
test.beforeAll(async () => {
  provider = await startProvider();
});
test.afterAll(() => provider.close());

async function signOn(page: Page, choice: string): Promise<void> {
  await page.goto("./account");
  await page.getByRole("link", { name: "Continue with single sign-on" }).click();
  await page.getByRole("link", { name: choice }).click();
}

test("groups become roles, and a token made in the browser has them", async ({ page, request }) => {
  await signOn(page, "sre");
  await expect(page).toHaveURL(/\/sso\/account$/);
  await expect(card(page, "You")).toContainText(/sre@example.com.*approver:payments/);
  await expectAccessible(page);

  await page.getByLabel("Name", { exact: true }).fill("ci");
  await page.getByRole("button", { name: "Create token" }).click();
  const headers = { authorization: `Bearer ${await page.getByRole("group", { name: "Token" }).textContent()}` };
  expect((await (await request.get("./api/v1/me", { headers })).json()).grants).toEqual(["viewer:payments"]);
});

for (const [choice, explanation] of [
  ["guest", "none of your groups (visitors) has a role"],
  ["cancel", "the provider said access_denied"],
]) {
  test(`signing on as ${choice} ends on a page that explains it`, async ({ page, faults }) => {
    await signOn(page, choice);
    await expect(page.getByRole("alert")).toContainText(explanation);
    expect(faults.splice(0)).toEqual([expect.stringMatching(/status of 40[13]/)]);
    expect((await page.request.get("./api/v1/me")).status()).toBe(401);
  });
}

test("an answer to someone else's sign-in is refused", async ({ request }) => {
  await request.get("./auth/start", { maxRedirects: 0 });
  expect(await (await request.get("./auth/callback?code=a&state=b")).text()).toContain("belongs to another sign-in");
  expect(await (await request.get("./auth/callback?code=a&state=b")).text()).toContain("no sign-in under way");
});
