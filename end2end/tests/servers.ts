import { tmpdir } from "node:os";
import { join } from "node:path";

// The test cluster's dashboard sits under a base path and the demo at the root, so that both are tested.
export const SANDBOX = new URL("http://127.0.0.1:11801/ops/plimsoll/");
export const DEMO = new URL("http://127.0.0.1:11802/");
export const SINGLE_SIGN_ON = new URL("http://127.0.0.1:11803/sso/");
export const PROVIDER = new URL("http://127.0.0.1:11804");
export const FLEET = new URL("http://127.0.0.1:11805/all/");

/** Where the sandbox leaves a copy of its kubeconfig. */
export const KUBECONFIG = join(tmpdir(), `plimsoll-browser-tests-${process.getuid?.()}.kubeconfig`);
/** Every test account's password, and the OIDC client's secret. */
export const PASSWORD_FILE = join(import.meta.dirname, "password.txt");
