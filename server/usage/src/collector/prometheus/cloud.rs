//! Proves the pod's identity to a cloud's managed Prometheus.
//!
//! There is one source of credentials, which the environment names. The clouds' own chains go on to the node's
//! identity when the pod's fails, and would read with rights that nobody gave to Plimsoll.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqsign_aws_v4 as aws;
use reqsign_core::hash::hex_sha256;
use reqsign_core::{Context, OsEnv, Signer, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_google as google;
use reqwest::{Request, Url};
use serde::Deserialize;
use tokio::sync::Mutex;

const TOKEN_TIMEOUT: Duration = Duration::from_secs(15);
/// So that no token expires on its way.
const RENEW_BEFORE: Duration = Duration::from_secs(120);
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/monitoring.read";
const AZURE_SCOPE: &str = "https://prometheus.monitor.azure.com/.default";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

pub enum CloudIdentity {
    Aws(Signer<aws::Credential>),
    Google(Signer<google::Credential>),
    Azure(AzureIdentity),
}

impl CloudIdentity {
    pub fn new(cloud: Cloud, prometheus: &Url) -> Result<Self> {
        // Not the client for Prometheus, whose headers and CA are not for a token service.
        let http = reqwest::Client::builder().timeout(TOKEN_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = http.build()?;
        let context = Context::new()
            .with_env(OsEnv)
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(reqsign_file_read_tokio::TokioFileRead)
            .with_http_send(reqsign_http_send_reqwest::ReqwestHttpSend::new(http.clone()));
        Ok(match cloud {
            Cloud::Aws => Self::Aws(aws_signer(context, prometheus)?),
            Cloud::Google => Self::Google(google_signer(context)),
            Cloud::Azure => Self::Azure(AzureIdentity::from_environment(http)?),
        })
    }

    pub async fn sign(&self, request: &mut Request) -> Result<()> {
        match self {
            Self::Aws(signer) => {
                let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
                let digest = hex_sha256(&RustCryptoProvider::new(), body)?;
                request.headers_mut().insert("x-amz-content-sha256", digest.parse()?);
                // SigV4 spells a space in one way only.
                let query = request.url().query().map(|query| query.replace('+', "%20"));
                request.url_mut().set_query(query.as_deref());
                sign_with(signer, request).await
            }
            Self::Google(signer) => sign_with(signer, request).await,
            Self::Azure(identity) => {
                let bearer = format!("Bearer {}", identity.token().await?);
                request.headers_mut().insert("authorization", bearer.parse()?);
                Ok(())
            }
        }
    }
}

async fn sign_with<C: SigningCredential>(signer: &Signer<C>, request: &mut Request) -> Result<()> {
    let head = http::Request::builder().method(request.method()).uri(request.url().as_str());
    let (mut head, ()) = head.body(())?.into_parts();
    head.headers = request.headers().clone();
    signer.sign(&mut head, None).await?;
    *request.headers_mut() = head.headers;
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The region in `aps-workspaces.REGION.amazonaws.com`, or in the name of a VPC endpoint.
fn region_in(host: &str) -> Option<&str> {
    host.split('.').skip_while(|label| !label.starts_with("aps-workspaces")).nth(1)
}

fn aws_signer(context: Context, prometheus: &Url) -> Result<Signer<aws::Credential>> {
    let named = prometheus.host_str().and_then(region_in).map(str::to_owned);
    let region = named.or_else(|| variable("AWS_REGION"));
    let region = region.context("--prometheus-cloud aws needs AWS_REGION, since the address names no region")?;
    let signer = aws::RequestSigner::new("aps", &region);
    Ok(if variable("AWS_ACCESS_KEY_ID").is_some() {
        Signer::new(context, aws::EnvCredentialProvider::new(), signer)
    } else if variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
        let role = aws::AssumeRoleWithWebIdentityCredentialProvider::new().with_role_session_name("plimsoll".into());
        Signer::new(context, role.with_region(region).with_regional_sts_endpoint(), signer)
    } else if variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some() {
        Signer::new(context, aws::ECSCredentialProvider::new(), signer)
    } else {
        bail!(
            "--prometheus-cloud aws finds no identity. Give the service account a role (IRSA or EKS Pod Identity), \
             or set AWS_ACCESS_KEY_ID. The node's role is never used"
        )
    })
}

fn google_signer(context: Context) -> Signer<google::Credential> {
    let signer = google::RequestSigner::new("monitoring");
    match variable("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(path) => Signer::new(context, google::FileCredentialProvider::new(path).with_scope(GOOGLE_SCOPE), signer),
        // On GKE, workload identity is the metadata server's answer to this pod.
        None => Signer::new(context, google::VmMetadataCredentialProvider::new().with_scope(GOOGLE_SCOPE), signer),
    }
}

/// Trades the service account's token for one of Microsoft Entra's. reqsign's provider asks only for storage's scope.
pub struct AzureIdentity {
    http: reqwest::Client,
    endpoint: String,
    client_id: String,
    token_file: String,
    held: Mutex<Option<(String, Instant)>>,
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    expires_in: u32,
}

impl AzureIdentity {
    fn from_environment(http: reqwest::Client) -> Result<Self> {
        let injected = |name: &str| {
            variable(name).ok_or_else(|| {
                anyhow!("--prometheus-cloud azure needs {name}. Label the pod azure.workload.identity/use=true")
            })
        };
        let authority = injected("AZURE_AUTHORITY_HOST")?;
        Ok(Self {
            http,
            endpoint: format!("{}/{}/oauth2/v2.0/token", authority.trim_end_matches('/'), injected("AZURE_TENANT_ID")?),
            client_id: injected("AZURE_CLIENT_ID")?,
            token_file: injected("AZURE_FEDERATED_TOKEN_FILE")?,
            held: Mutex::default(),
        })
    }

    async fn token(&self) -> Result<String> {
        let mut held = self.held.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, expiry)| Instant::now() + RENEW_BEFORE < *expiry) {
            return Ok(token.clone());
        }
        let assertion = tokio::fs::read_to_string(&self.token_file).await;
        let assertion = assertion.with_context(|| format!("{} cannot be read", self.token_file))?;
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.client_id),
            ("scope", AZURE_SCOPE),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", assertion.trim()),
        ];
        let asked_at = Instant::now();
        let response = self.http.post(&self.endpoint).form(&form).send().await?;
        let status = response.status();
        ensure!(status.is_success(), "Microsoft Entra answered {status}: {:.300}", response.text().await?);
        let Granted { access_token, expires_in } = response.json().await?;
        *held = Some((access_token.clone(), asked_at + Duration::from_secs(expires_in.into())));
        Ok(access_token)
    }
}

#[cfg(test)]
mod tests {
    use super::region_in;

    #[test]
    fn the_region_is_read_from_the_workspaces_address() {
        assert_eq!(region_in("aps-workspaces.eu-west-1.amazonaws.com"), Some("eu-west-1"));
        assert_eq!(region_in("vpce-1-a.aps-workspaces.us-east-2.vpce.amazonaws.com"), Some("us-east-2"));
        assert_eq!(region_in("prometheus.example.com"), None);
    }
}
