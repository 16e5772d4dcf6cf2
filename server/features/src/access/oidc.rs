//! OpenID Connect's code flow with PKCE. ID tokens are verified with the issuer's keys, never by introspection.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
};
use plimsoll_cluster::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::AccessOptions;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub const CALLBACK: &str = "/auth/callback";

pub struct Provider {
    http: reqwest::Client,
    issuer: IssuerUrl,
    client_id: ClientId,
    secret: Option<ClientSecret>,
    redirect: RedirectUrl,
    options: AccessOptions,
}

/// What the session keeps while the browser is at the provider.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    pub next: String,
}

/// Who has signed in, as the provider tells it.
pub struct Person {
    pub issuer: String,
    pub subject: String,
    pub name: String,
    /// `None` without the claim, which some providers leave out when it would be empty.
    pub groups: Option<Vec<String>>,
}

impl Provider {
    pub fn new(options: &AccessOptions, base: &str) -> Result<Self> {
        ensure!(
            options.public_url.is_some(),
            "--auth oidc needs --public-url, for the provider to send people back to"
        );
        let secret = options.oidc_client_secret_file.as_deref().map(super::read_secret).transpose()?;
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            http: http.timeout(Duration::from_secs(15)).build()?,
            issuer: IssuerUrl::new(options.oidc_issuer.clone().context("--auth oidc needs --oidc-issuer")?)
                .context("--oidc-issuer is not a URL")?,
            client_id: ClientId::new(options.oidc_client_id.clone().context("--auth oidc needs --oidc-client-id")?),
            secret: secret.map(ClientSecret::new),
            redirect: RedirectUrl::new(format!("{}{base}{CALLBACK}", options.origin()))?,
            options: options.clone(),
        })
    }

    /// Asked afresh for each sign-in, which follows rotated keys and lets Plimsoll start while the provider is down.
    async fn client(&self) -> Result<Client> {
        let send = |request| send(self.http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &send).await;
        let metadata = metadata.context("the provider's configuration cannot be read")?;
        let client = CoreClient::from_provider_metadata(metadata, self.client_id.clone(), self.secret.clone());
        Ok(client.set_redirect_uri(self.redirect.clone()))
    }

    /// Where to send the browser.
    pub async fn begin(&self, next: String) -> Result<(String, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .client()
            .await?
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.options.oidc_scope.iter().map(|scope| Scope::new(scope.trim().into())))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url.into(), Attempt { state: state.into_secret(), nonce, verifier, next }))
    }

    pub async fn finish(&self, attempt: Attempt, state: &str, code: String) -> Result<Person> {
        ensure!(attempt.state == state, "this answer belongs to another sign-in");
        let client = self.client().await?;
        let send = |request| send(self.http.clone(), request);
        let exchange = client.exchange_code(AuthorizationCode::new(code))?.set_pkce_verifier(attempt.verifier);
        let tokens = exchange.request_async(&send).await.context("the provider did not exchange the code")?;
        let id_token = tokens.id_token().context("the provider sent no ID token")?;
        // Zitadel names the whole project as the audience. The token must then say that it was issued to this client.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let verified = id_token.claims(&verifier, &attempt.nonce).context("the ID token is not valid")?;
        match verified.authorized_party() {
            Some(party) => ensure!(*party == self.client_id, "the ID token was issued to another client"),
            None => ensure!(verified.audiences().len() == 1, "the ID token has several audiences and no azp claim"),
        }

        // The names of the claims are settings, so the verified payload is read as plain JSON.
        let encoded = id_token.to_string();
        let payload = BASE64_URL_SAFE_NO_PAD.decode(encoded.split('.').nth(1).unwrap_or_default())?;
        let mut sources = vec![serde_json::from_slice::<Value>(&payload)?];
        let name_claim = &self.options.oidc_name_claim;
        let groups_claim = &self.options.oidc_groups_claim;
        let is_complete = [name_claim, groups_claim].iter().all(|name| claim(&sources[0], name).is_some());
        if let Some(url) = client.user_info_url().filter(|_| !is_complete) {
            let asked = self.http.get(url.as_str()).bearer_auth(tokens.access_token().secret()).send().await;
            let more: Value = asked?.error_for_status()?.json().await.context("the user info cannot be read")?;
            ensure!(more["sub"] == sources[0]["sub"], "the user info is about someone else");
            sources.push(more);
        }
        let find = |name: &str| sources.iter().find_map(|claims| claim(claims, name));
        let name = find(name_claim).and_then(Value::as_str).filter(|name| !name.trim().is_empty());
        let name = name.with_context(|| format!("the provider sent no {name_claim} claim; see --oidc-name-claim"))?;
        let is_unverified =
            name_claim == "email" && find("email_verified").is_some_and(|flag| *flag == false || *flag == "false");
        ensure!(!is_unverified, "the provider has not verified your email address");
        // Entra says so in place of the claim.
        let is_withheld = sources[0]["_claim_names"].get(groups_claim).is_some()
            || (groups_claim == "groups" && sources[0].get("hasgroups").is_some());
        let groups = match find(groups_claim) {
            Some(Value::String(group)) => Some(vec![group.clone()]),
            None if is_withheld => bail!(
                "the provider left the {groups_claim} claim out, since you are in too many groups, so your roles are \
                unknown. \
                 An admin has it send only the groups that are assigned to this application, or app roles with \
                 --oidc-groups-claim roles"
            ),
            listed => listed.map(Json::read),
        };
        Ok(Person {
            issuer: verified.issuer().to_string(),
            subject: verified.subject().to_string(),
            name: name.to_owned(),
            groups,
        })
    }
}

/// A claim's own name may hold dots, as a URL does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, part| value.get(part)))
}

async fn send(http: reqwest::Client, request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let answer = http.execute(request.try_into()?).await?;
    let status = answer.status();
    let headers = answer.headers().clone();
    let mut response = HttpResponse::new(answer.bytes().await?.into());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Ok(response)
}
