import { writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect } from "@playwright/test";
import { KUBECONFIG, SANDBOX } from "../servers.ts";
import { card, expectAccessible, kubectl, kubectlRun, open, signInToApprove, test } from "../support.ts";

type Answer = { id: number; state: string; items: { name: string }[]; total: number };

async function call(client: Client, name: string, args: Record<string, unknown>): Promise<Answer> {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(JSON.stringify(result.content));
  return result.structuredContent as Answer;
}

const pods = (app: string) => kubectl("pods", "--namespace=staging", `-l=app=${app}`, "-o=name").split("\n").length - 1;

// This adds a namespace, so the file's name puts it after the tests that count workloads.
test("an agent proposes to shut down what has been idle for ten days, and a person approves and wakes", async ({
  page,
}, info) => {
  test.setTimeout(360_000);
  kubectlRun("--namespace=staging", "apply", "-f", `${KUBECONFIG}.staging.json`);
  await signInToApprove(page);
  const issued = await page.request.post("./api/v1/tokens", {
    data: { name: "agent", grant: "approver:staging", days: 1 },
  });
  const { secret } = await issued.json();
  const agent = new Client({ name: "agent", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${secret}` } };
  await agent.connect(new StreamableHTTPClientTransport(new URL("mcp", SANDBOX), { requestInit }));
  const { tools } = await agent.listTools();
  expect(tools.filter(({ name }) => /approve/i.test(name))).toEqual([]);

  const wish = { namespace: "staging", min_days: 10 };
  const idle = async (client: Client) =>
    (await call(client, "list_idle_workloads", wish)).items.map(({ name }) => name).sort();
  await expect.poll(() => idle(agent), { timeout: 180_000 }).toEqual(["abandoned", "forgotten"]);
  await expect(call(agent, "propose_shutdown", { ...wish, namespace: "shop" })).rejects.toThrow("shop");
  await expect(call(agent, "propose_shutdown", { ...wish, namespaces: ["shop"] })).rejects.toThrow(
    "unknown field `namespaces`",
  );

  const tokenFile = info.outputPath("token");
  writeFileSync(tokenFile, secret);
  const local = new Client({ name: "local", version: "1" });
  const args = ["mcp", "--url", SANDBOX.href, "--token-file", tokenFile];
  await local.connect(new StdioClientTransport({ command: `${process.env.PLIMSOLL_BUILD}/plimsoll`, args }));
  expect(await idle(local)).toEqual(["abandoned", "forgotten"]);
  const { id, state } = await call(local, "propose_shutdown", wish);
  await local.close();
  expect([state, pods("abandoned")]).toEqual(["proposed", 2]);

  await open(page, "./idle?namespace=staging&min_days=2");
  await expect(page.getByRole("row", { name: "weekend" })).toContainText("3 days");
  await expectAccessible(page);
  await open(page, `./changes/${id}`);
  await page.getByRole("button", { name: "Approve" }).click();
  await expect.poll(async () => (await call(agent, "get_change", { id })).state, { timeout: 60_000 }).toBe("verified");
  expect(["abandoned", "forgotten", "weekend", "proxy", "silent"].map(pods)).toEqual([0, 0, 2, 2, 2]);

  expect(
    (await call(agent, "propose_wake", { namespace: "staging", kind: "Deployment", name: "forgotten" })).state,
  ).toBe("proposed");
  await open(page, "./idle");
  await card(page, "Shut down").getByRole("row", { name: "abandoned" }).getByRole("button").click();
  await expect(card(page, "abandoned")).toContainText("Verified");
  expect(["abandoned", "forgotten"].map(pods)).toEqual([2, 0]);
  await agent.close();
});
