import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { KUBECONFIG } from "../servers.ts";
import { card, expectAccessible, kubectl, open, signInToApprove, test } from "../support.ts";

const NAMESPACE = "--namespace=checkout";
const gitea = (): { url: string; token: string } => JSON.parse(readFileSync(`${KUBECONFIG}.gitea.json`, "utf8"));

function ask(path: string, body?: object): Promise<Response> {
  const { url, token } = gitea();
  const headers = { authorization: `token ${token}`, "content-type": "application/json" };
  const method = body ? "POST" : "GET";
  return fetch(`${url}/api/v1/repos/team/deploy/${path}`, { method, headers, body: JSON.stringify(body) });
}

/** Applies the repository's main branch, as a deployer would. */
function sync(): void {
  const { url, token } = gitea();
  const cwd = mkdtempSync(join(tmpdir(), "plimsoll-clone-"));
  const run = (program: string, words: string[], input?: string) =>
    execFileSync(program, words, { cwd, input, encoding: "utf8" });
  run("git", ["-c", `http.extraHeader=Authorization: token ${token}`, "clone", "-q", `${url}/team/deploy.git`, "."]);
  const manifests = [
    "{apiVersion: v1, kind: Namespace, metadata: {name: checkout}}",
    run("kubectl", ["kustomize", "apps/prod"]),
    run("helm", ["template", "mailer", "charts/mailer", "--values", "releases/mailer.values.yaml"]),
  ];
  run("kubectl", ["--kubeconfig", KUBECONFIG, NAMESPACE, "apply", "-f", "-"], `---\n${manifests.join("\n---\n")}`);
  rmSync(cwd, { recursive: true });
}

// This adds a namespace, so the file's name puts it after the tests that count workloads.
test("an overlay and a Helm release go from advice through a pull request to verified pods", async ({ page }) => {
  test.setTimeout(420_000);
  sync();
  await signInToApprove(page);
  await expect(async () => {
    await open(page, "./workloads?namespace=checkout");
    for (const name of ["basket", "mailer"]) {
      await expect(page.getByRole("row", { name })).toContainText("→", { timeout: 3_000 });
    }
  }).toPass({ timeout: 180_000 });

  await open(page, "./workloads/checkout/Deployment/basket");
  await card(page, "Snooze").getByLabel("Reason").fill("Until the sale is over");
  await page.getByRole("button", { name: "Snooze" }).click();
  await expect(page.getByText("admin snoozed its advice")).toContainText("Until the sale is over");
  await page.getByRole("button", { name: "End the snooze" }).click();
  await expect(page.getByText("admin snoozed its advice")).toHaveCount(0);

  await open(page, "./workloads?namespace=checkout");
  for (const name of ["basket", "mailer"]) await page.getByLabel(`Select Deployment checkout/${name}`).check();
  await page.getByRole("button", { name: "Propose selected" }).click();
  await expect(card(page, "basket")).toContainText(`It comes from apps/prod of ${gitea().url}/team/deploy`);
  await page.getByRole("link", { name: "Show the edits in Git" }).click();
  await expect(page.getByRole("row", { name: "basket" })).toContainText("apps/prod/basket-resources.yaml");
  await expect(page.getByRole("group", { name: "Diff" })).toContainText('cpu: "70m" # generous');
  await expectAccessible(page);
  await page.goBack();
  await page.getByRole("button", { name: "Submit for review" }).click();
  await page.getByRole("button", { name: "Approve" }).click();

  const link = card(page, "mailer").getByRole("link", { name: /Pull request/ });
  await expect(link).toHaveAttribute("href", /\/team\/deploy\/pulls\/\d+$/, { timeout: 90_000 });
  const number = (await link.getAttribute("href"))?.split("/").pop();
  const files = (await (await ask(`pulls/${number}/files`)).json()) as { filename: string }[];
  expect(files.map(({ filename }) => filename).sort()).toEqual([
    "apps/prod/basket-resources.yaml",
    "apps/prod/kustomization.yaml",
    "releases/mailer.values.yaml",
  ]);
  await expect.poll(async () => (await ask(`pulls/${number}/merge`, { Do: "merge" })).status).toBe(200);
  await expect(link).toContainText("merged");
  sync();
  for (const name of ["basket", "mailer"])
    await expect(card(page, name)).toContainText("Verified", { timeout: 90_000 });
  expect(kubectl("pods", NAMESPACE, "-o=jsonpath={.items[*].spec.containers[0].resources.requests.cpu}")).toBe(
    "70m 70m",
  );
  await expect.poll(async () => (await ask(`issues/${number}/comments`)).text()).toContain("Verified on the pods");
  await expectAccessible(page);
});
