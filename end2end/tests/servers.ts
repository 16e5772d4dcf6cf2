// The test cluster's dashboard sits under a base path and the demo at the root, so that both are tested.
export const SANDBOX = new URL("http://127.0.0.1:11801/ops/plimsoll/");
export const DEMO = new URL("http://127.0.0.1:11802/");
