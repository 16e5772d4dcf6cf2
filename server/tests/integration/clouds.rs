//! Managed Prometheus. Every token service is a loopback stand-in, named in an otherwise empty environment.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hmac::{Hmac, Mac};
use plimsoll_end2end::{Call, Gateway, Reply};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::support::*;

const SECRET_KEY: &str = "secret/key";

fn scan_in(cloud: &str, store: &Gateway, more: &str, environment: &[(&str, &str)]) -> Output {
    let source = source(&format!("{}/workspaces/ws-1", store.url));
    plimsoll_with(&format!("scan --output json {source} --prometheus-cloud {cloud} {more}"), environment)
}

fn service_account_token() -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "projected").unwrap();
    file
}

/// By the steps of AWS's "Create a signed AWS API request".
fn is_signed(call: &Call) -> bool {
    let field = |name: &str| call.header("authorization").split([' ', ',']).find_map(|part| part.strip_prefix(name));
    let Some((names, signature)) = field("SignedHeaders=").zip(field("Signature=")) else { return false };
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", call.header(name))).collect();
    let mut query: Vec<_> = call.search.split('&').map(|pair| pair.replace('*', "%2A").replace("%7E", "~")).collect();
    query.sort_by_key(|pair| pair.split('=').next().map(str::to_owned));
    let body = hex::encode(Sha256::digest(if call.method == "GET" { "" } else { &call.form }));
    let request = format!("{}\n{}\n{}\n{headers}\n{names}\n{body}", call.method, call.path, query.join("&"));
    let time = call.header("x-amz-date");
    let scope = format!("{}/eu-west-1/aps/aws4_request", &time[..8]);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
    let sign = |key: Vec<u8>, part: &str| {
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(part).finalize().into_bytes().to_vec()
    };
    let expected = scope.split('/').chain([&*text]).fold(format!("AWS4{SECRET_KEY}").into_bytes(), sign);
    hex::encode(expected) == signature && names.contains("host") && call.header("x-amz-security-token") == "session"
}

fn store_that_takes(is_allowed: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Gateway {
    Gateway::start(move |call| match is_allowed(call) {
        true => Reply::Forward(PROMETHEUS.url.clone()),
        false => Reply::Answer(403, String::new()),
    })
}

#[test]
fn amazon_gets_requests_signed_with_the_service_accounts_role_and_no_other() {
    let sts = Gateway::start(|call| match call.parameter("RoleArn") {
        "arn:aws:iam::111122223333:role/reader" if call.parameter("WebIdentityToken") == "projected" => Reply::Answer(
            200,
            format!(
                "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
                 <AccessKeyId>ASIA1</AccessKeyId><SecretAccessKey>{SECRET_KEY}</SecretAccessKey>\
                 <SessionToken>session</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
                 </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
            ),
        ),
        _ => Reply::Answer(403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>".into()),
    });
    let node = Gateway::start(|_| Reply::Answer(500, String::new()));
    let store = store_that_takes(is_signed);
    let token = service_account_token();
    let with_role = |role: &str, flags: &str| {
        let environment = [
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ENDPOINT_URL_STS", &sts.url),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &node.url),
            ("AWS_ROLE_ARN", &format!("arn:aws:iam::111122223333:role/{role}")),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().to_str().unwrap()),
        ];
        scan_in("AWS", &store, flags, &environment)
    };
    for flags in ["", "--prometheus-get"] {
        assert_eq!(with_role("reader", flags).ok().web(), web_answer());
        assert_eq!(sts.take_calls().len(), 1, "the credentials are kept");
    }
    store.take_calls();
    with_role("stranger", "").fails_with("for want of a cloud identity");
    let bare = [("AWS_REGION", "eu-west-1"), ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &node.url)];
    scan_in("aws", &store, "", &bare).fails_with("The node's role is never used");
    assert!(node.take_calls().is_empty() && store.take_calls().is_empty());
}

/// Its first token is about to expire, and its second lasts.
fn token_service(is_right: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Gateway {
    let issued = AtomicUsize::new(0);
    Gateway::start(move |call| {
        if !is_right(call) {
            return Reply::Answer(400, json!({"error": "invalid_request"}).to_string());
        }
        let (token, seconds) = if issued.fetch_add(1, SeqCst) == 0 { ("brief", 60) } else { ("lasting", 3600) };
        Reply::Answer(200, json!({"access_token": token, "expires_in": seconds, "token_type": "Bearer"}).to_string())
    })
}

fn assert_token_is_renewed(cloud: &str, service: &Gateway, environment: &[(&str, &str)]) {
    let store = store_that_takes(|call| matches!(call.header("authorization"), "Bearer brief" | "Bearer lasting"));
    assert_eq!(scan_in(cloud, &store, "--prometheus-header X-Tenant:own", environment).ok().web(), web_answer());
    assert_eq!(store.take_calls().last().unwrap().header("authorization"), "Bearer lasting");
    let asked = service.take_calls();
    assert!(asked.len() == 2 && asked.iter().all(|call| call.header("x-tenant").is_empty()), "{asked:?}");
}

#[test]
fn google_gets_the_workloads_token_which_is_renewed() {
    let metadata = token_service(|call| {
        call.path == "/computeMetadata/v1/instance/service-accounts/default/token"
            && call.header("metadata-flavor") == "Google"
    });
    assert_token_is_renewed("google", &metadata, &[("GCE_METADATA_HOST", metadata.url.trim_start_matches("http://"))]);
}

#[test]
fn azure_gets_a_token_for_the_federated_one_which_is_renewed() {
    let entra = token_service(|call| {
        let sent = ["grant_type", "client_id", "client_assertion", "scope"].map(|name| call.parameter(name));
        call.path == "/tenant/oauth2/v2.0/token"
            && sent == ["client_credentials", "client", "projected", "https://prometheus.monitor.azure.com/.default"]
    });
    let token = service_account_token();
    let mut environment = [
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_AUTHORITY_HOST", &format!("{}/", entra.url)),
        ("AZURE_FEDERATED_TOKEN_FILE", token.path().to_str().unwrap()),
    ];
    assert_token_is_renewed("azure", &entra, &environment);
    let store = store_that_takes(|_| true);
    scan_in("azure", &store, "", &environment[1..]).fails_with("needs AZURE_CLIENT_ID");
    environment[0].1 = "other";
    scan_in("azure", &store, "", &environment).fails_with("Microsoft Entra answered 400");
}
