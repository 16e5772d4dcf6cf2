import { once } from "node:events";
import { createServer, type Server } from "node:http";
import Provider from "oidc-provider";
import { PROVIDER, SINGLE_SIGN_ON } from "../servers.ts";
import { PASSWORD } from "../support.ts";

const GROUPS: Record<string, string[]> = { sre: ["staff", "platform"], guest: ["visitors"] };

/** A real OpenID provider that insists on PKCE and has no introspection. Its login page is a link for each account. */
export async function startProvider(): Promise<Server> {
  const provider = new Provider(PROVIDER.origin, {
    clients: [{ client_id: "plimsoll", client_secret: PASSWORD, redirect_uris: [`${SINGLE_SIGN_ON}auth/callback`] }],
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false }, introspection: { enabled: false } },
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    ttl: { AccessToken: 60, Grant: 60, IdToken: 60, Interaction: 60, Session: 60 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: GROUPS[sub] }),
    }),
  });
  const endpoints = provider.callback();
  const server = createServer(async (request, response) => {
    const url = new URL(request.url ?? "", PROVIDER);
    if (url.pathname === "/favicon.ico") return response.end();
    if (!url.pathname.startsWith("/interaction/")) return endpoints(request, response);
    const accountId = url.searchParams.get("as");
    if (!accountId) {
      response.setHeader("content-type", "text/html");
      return response.end(["sre", "guest", "cancel"].map((name) => `<a href="?as=${name}">${name}</a>`).join(" "));
    }
    if (accountId === "cancel") return provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new provider.Grant({ accountId, clientId: "plimsoll" });
    grant.addOIDCScope("openid email profile");
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  });
  await once(server.listen(Number(PROVIDER.port), PROVIDER.hostname), "listening");
  return server;
}
