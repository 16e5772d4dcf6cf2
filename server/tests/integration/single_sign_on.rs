//! Who a person is, across providers' habits, changed addresses and namesakes.

use std::collections::HashMap;

use plimsoll_end2end::OpenIdProvider;
use serde_json::{Value, json};

use crate::client::{Client, PASSWORD};
use crate::support::*;

fn serve(provider: &OpenIdProvider, database: &Database) -> Server {
    Server::start(&format!(
        "serve --demo --auth oidc --public-url http://plimsoll.test --oidc-issuer {} --oidc-client-id plimsoll \
         --group-role sre=admin --group-role shop=approver:storefront --database {}",
        provider.url, database.url
    ))
}

fn person(subject: &str, email: &str, group: &str) -> Value {
    json!({"sub": subject, "email": email, "groups": [group], "aud": "plimsoll"})
}

/// The signed-in client, or else the page that refuses.
fn sign_on<'a>(server: &'a Server, provider: &OpenIdProvider, mut claims: Value) -> Result<Client<'a>, String> {
    let cookie = |response: &reqwest::blocking::Response| {
        response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let started = server.request("GET", "/auth/start").send().unwrap();
    let onward = url::Url::parse(started.headers()["location"].to_str().unwrap()).unwrap();
    let query: HashMap<_, _> = onward.query_pairs().collect();
    claims["nonce"] = json!(query["nonce"]);
    provider.will_issue(claims);
    let callback = server.request("GET", &format!("/auth/callback?code=any&state={}", query["state"]));
    let answered = callback.header("cookie", cookie(&started)).send().unwrap();
    match answered.status().is_redirection() {
        true => Ok(Client { server, headers: vec![("cookie", cookie(&answered))] }),
        false => Err(answered.text().unwrap()),
    }
}

fn proposal(is_draft: bool) -> Value {
    json!({
        "filter": {"namespace": "storefront", "kind": "Deployment", "show": "savings"}, "drop_blocked": true,
        "draft": is_draft
    })
}

#[test]
fn a_person_is_their_subject_whatever_their_address() {
    let provider = OpenIdProvider::start();
    let database = Database::new();
    let server = serve(&provider, &database);
    let sign_on = |claims| sign_on(&server, &provider, claims).unwrap();
    let first = sign_on(person("1", "ops@example.com", "shop"));
    let change = first.propose(proposal(false));

    let second = sign_on(person("2", "ops@example.com", "sre"));
    assert_eq!(second.get("/me")["name"], "ops@example.com (2)");
    assert_eq!(first.get("/me")["grants"], json!(["approver:storefront"]));

    let renamed = sign_on(person("1", "other@example.com", "shop"));
    renamed.is_refused("POST", &format!("{change}/approve"), Value::Null, "own-change");
    second.ok("DELETE", "/accounts/ops@example.com", Value::Null);
    let returned = sign_on(person("1", "third@example.com", "shop"));
    returned.is_refused("POST", &format!("{change}/approve"), Value::Null, "own-change");
}

#[test]
fn an_account_without_a_subject_loses_its_sessions_and_is_bound_at_its_next_sign_in() {
    let provider = OpenIdProvider::start();
    let database = Database::new();
    let server = serve(&provider, &database);
    let old = sign_on(&server, &provider, person("1", "ops@example.com", "shop")).unwrap();
    let token = old.ok("POST", "/tokens", json!({"name": "ci", "grant": "viewer:storefront", "days": 5}));
    // As 0.1.0 stored it.
    database.execute("DELETE FROM documents WHERE collection = 'oidc-subjects'");
    database.execute(
        r#"UPDATE documents SET body = REPLACE(body, '"subject"', '"unknown"') WHERE collection = 'accounts'"#,
    );
    assert_eq!(old.call("GET", "/me", Value::Null).0, 401);

    let new = sign_on(&server, &provider, person("1", "ops@example.com", "shop")).unwrap();
    assert_eq!(new.get("/me")["name"], "ops@example.com");
    assert_eq!(old.call("GET", "/me", Value::Null).0, 401);
    assert_eq!(server.bearing(&token).get("/me")["name"], "ops@example.com");
}

#[test]
fn auth0_and_zitadel_sign_in_and_entras_missing_groups_are_named() {
    let provider = OpenIdProvider::start();
    let database = Database::new();
    let server = serve(&provider, &database);
    let with = |more: Value| {
        let mut claims = person("1", "ops@example.com", "shop");
        json_patch::merge(&mut claims, &more);
        sign_on(&server, &provider, claims)
    };
    let signed_in = with(json!({"updated_at": "2026-03-01T10:59:07.841Z"})).unwrap();
    with(json!({"aud": ["plimsoll", "project"], "azp": "plimsoll"})).unwrap();
    for (more, words) in [
        (json!({"aud": ["plimsoll", "other"], "azp": "other"}), "issued to another client"),
        (json!({"aud": ["plimsoll", "other"]}), "no azp claim"),
        (json!({"email_verified": "false"}), "has not verified"),
        (json!({"groups": null, "_claim_names": {"groups": "src1"}}), "left the groups claim out"),
        (json!({"groups": null, "hasgroups": true}), "left the groups claim out"),
    ] {
        assert_contains(with(more).err().unwrap(), words);
    }
    assert_eq!(signed_in.get("/me")["grants"], json!(["approver:storefront"]));
    assert_contains(with(json!({"groups": null})).err().unwrap(), "sent no groups claim");
}

#[test]
fn a_namesake_inherits_no_report_and_no_draft() {
    let server = Server::with_accounts("demo");
    let earlier = server.person("ops", "approver:storefront");
    let draft = earlier.propose(proposal(true));
    let proposed = earlier.propose(proposal(false));
    earlier.ok("POST", "/reports", json!({"view": "/workloads"}));
    let admin = server.sign_in("admin");
    admin.ok("DELETE", "/accounts/ops", Value::Null);

    let later = server.person("ops", "approver:storefront");
    assert_eq!(later.get("/reports")["items"], json!([]));
    later.is_refused("POST", &format!("{draft}/submit"), Value::Null, "not-author");
    later.is_refused("POST", &format!("{proposed}/approve"), Value::Null, "own-change");
    assert_eq!(admin.get("/reports")["items"][0]["author"], "ops (former)");
}

#[test]
fn the_cookie_is_secure_where_a_load_balancer_ends_tls() {
    let server = Server::with_accounts("demo");
    let is_secure = |scheme: &str| {
        let request = server.request("POST", "/sign-in").header("x-forwarded-proto", scheme);
        let response = request.form(&[("name", "admin"), ("password", PASSWORD)]).send().unwrap();
        response.headers()["set-cookie"].to_str().unwrap().contains("; Secure")
    };
    assert_eq!(["https", "http"].map(is_secure), [true, false]);
}
