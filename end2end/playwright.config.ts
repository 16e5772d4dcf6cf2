import { defineConfig } from "@playwright/test";
import { DEMO, KUBECONFIG, PASSWORD_FILE, PROVIDER, SANDBOX, SINGLE_SIGN_ON } from "./tests/servers.ts";

const plimsoll = `"${process.env.PLIMSOLL_BUILD}/plimsoll"`;
const flags = (url: URL) => `--listen ${url.host} --base-path ${url.pathname}`;
// The sandbox's servers clean up once it is asked to stop.
const common = { timeout: 240_000, gracefulShutdown: { signal: "SIGTERM", timeout: 10_000 } } as const;

export default defineConfig({
  testDir: "tests",
  forbidOnly: true,
  workers: 1,
  // On two cores a page can fall behind its test. The report names a test that passes only the second time.
  retries: 1,
  timeout: 180_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  use: {
    viewport: { width: 1440, height: 900 },
    launchOptions: {
      executablePath: process.env.PLIMSOLL_CHROMIUM || undefined,
      args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
    },
  },
  projects: [
    { name: "cluster", testMatch: "cluster/*.ts", use: { baseURL: SANDBOX.href } },
    { name: "demo", testMatch: "demo/*.ts", use: { baseURL: DEMO.href } },
    { name: "sso", testMatch: "sso/sign-on.ts", use: { baseURL: SINGLE_SIGN_ON.href } },
  ],
  webServer: [
    {
      ...common,
      command: `"${process.env.PLIMSOLL_SANDBOX}" ${plimsoll} serve ${flags(SANDBOX)}`,
      env: {
        PLIMSOLL_SANDBOX_KUBECONFIG: KUBECONFIG,
        PLIMSOLL_AUTH: "local",
        PLIMSOLL_ADMIN_PASSWORD_FILE: PASSWORD_FILE,
        PLIMSOLL_SETTLE_SECONDS: "1",
        PLIMSOLL_AUTOMATION_SECONDS: "2",
        PLIMSOLL_PULL_REQUEST_SECONDS: "2",
        PLIMSOLL_MIG_CONFIG_DELAY_SECONDS: "7",
      },
      url: `${SANDBOX}readyz`,
    },
    { ...common, command: `${plimsoll} demo ${flags(DEMO)}`, url: `${DEMO}readyz` },
    {
      ...common,
      command: `${plimsoll} demo ${flags(SINGLE_SIGN_ON)}`,
      url: `${SINGLE_SIGN_ON}readyz`,
      env: {
        PLIMSOLL_AUTH: "oidc",
        PLIMSOLL_PUBLIC_URL: SINGLE_SIGN_ON.origin,
        PLIMSOLL_OIDC_ISSUER: PROVIDER.origin,
        PLIMSOLL_OIDC_CLIENT_ID: "plimsoll",
        PLIMSOLL_OIDC_CLIENT_SECRET_FILE: PASSWORD_FILE,
        PLIMSOLL_GROUP_ROLE: "platform=approver:payments;leads=admin",
      },
    },
  ],
});
