//! Walks every route in `routes.txt`, and fails if the server has one that is not there.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_common::clock::Clock;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::access::demo_dashboard;
use crate::client::Client;
use crate::support::*;

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub statuses: [u16; 3],
    pub parameters: &'static str,
}

/// With `parameters` as its query string, form or JSON body.
pub fn request_of(caller: &Client, method: &str, path: &str, parameters: &str) -> RequestBuilder {
    if method == "GET" {
        return caller.request(method, format!("{path}?{parameters}").trim_end_matches('?'));
    }
    let is_json = parameters.starts_with(['{', '[']);
    let kind = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
    caller.request(method, path).header("content-type", kind).body(parameters.to_owned())
}

pub fn routes() -> impl Iterator<Item = Route> {
    include_str!("routes.txt").lines().filter(|line| line.starts_with(char::is_uppercase)).map(|line| {
        let mut words = line.splitn(6, ' ');
        let mut word = || words.next().unwrap_or_default();
        Route { method: word(), path: word(), statuses: [(); 3].map(|()| word().parse().unwrap()), parameters: word() }
    })
}

/// A path without the names of its parameters.
fn outline(path: &str) -> String {
    let is_parameter = |segment: &str| {
        segment.starts_with(['{', ':']) || segment.len() == 16 && segment.bytes().all(|b| b.is_ascii_hexdigit())
    };
    let segments = path.split('?').next().unwrap_or_default().split('/').filter(|segment| !segment.is_empty());
    segments.map(|segment| if is_parameter(segment) { "/_".to_owned() } else { format!("/{segment}") }).collect()
}

fn assert_all_are_listed(description: &Value) {
    let listed: BTreeSet<_> =
        routes().flat_map(|route| [format!("{} {}", route.method, outline(route.path)), outline(route.path)]).collect();
    let router = format!("{:?}", plimsoll::http::router(Arc::new(demo_dashboard(&[], &Clock::default())), ""));
    let mounted = router
        .split("): \"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .filter(|path| !path.contains("__private__"));
    let pages = include_str!("../../../app/src/layout.rs")
        .split("path!(\"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap());
    let functions = leptos::server_fn::axum::server_fn_paths().map(|(path, method)| format!("{method} {path}"));
    let operations = description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} /api/v1{}", method.to_uppercase(), outline(path)))
    });
    let sources: [Vec<_>; 4] =
        [mounted.map(outline).collect(), pages.map(outline).collect(), functions.collect(), operations.collect()];
    for found in sources {
        assert!(found.len() > 8, "routes were not found: {found:?}");
        let missing: Vec<_> = found.iter().filter(|route| !listed.contains(*route)).collect();
        assert!(missing.is_empty(), "add these to routes.txt: {missing:?}");
    }
}

#[test]
fn every_route_holds_the_scope() {
    let server = Server::with_accounts("demo");
    let admin = server.sign_in("admin");
    let author = server.person("author", "proposer:payments");
    let description = admin.get("/openapi.json");
    assert_all_are_listed(&description);
    for name in
        description.to_string().split("#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap())
    {
        assert!(description["components"]["schemas"].get(name).is_some(), "{name} is not described");
    }

    let change = author.ok("POST", "/changes", json!({"filter": {"namespace": "payments", "q": "ledger"}}));
    let report = author.ok("POST", "/reports", json!({"view": "/workloads/payments/Deployment/ledger"}));
    let token = author.ok("POST", "/tokens", json!({"name": "ledger", "grant": "viewer", "days": 1}));
    author.ok(
        "POST",
        "/experiments",
        json!({"name": "watched", "namespace": "payments", "kind": "Deployment", "workload": "ledger"}),
    );
    let job = author.ok("POST", "/jobs", json!({"standing": true}));
    let sign_in = server.get("/sign-in").1;
    let values = [
        ("{change}", &*change["id"].to_string()),
        ("{report}", report["id"].as_str().unwrap()),
        ("{token}", token["id"].as_str().unwrap()),
        ("{version}", &sign_in.split("/assets/").nth(1).unwrap()[..16]),
        ("{experiment}", "watched"),
        ("{job}", job["id"].as_str().unwrap()),
        ("{name}", "mark.svg"),
        ("{file}", "report.csv"),
        ("{account}", "author"),
        ("{action}", "approve"),
        ("{namespace}/{kind}/{workload}", "payments/Deployment/ledger"),
        ("{namespace}", "payments"),
        ("{cluster}", "demo"),
        ("{node}", "general-01"),
        ("{pool}", "general"),
        ("{buffer}", "spare"),
    ];
    let fill = |text: &str| values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
    let callers =
        [server.anonymous(), server.person("viewer", "viewer:payments"), server.person("outsider", "admin:search")];

    let mut faults = Vec::new();
    for Route { method, path, statuses, parameters } in routes() {
        let path = fill(path);
        let parameters = fill(parameters);
        let request = |caller: usize| request_of(&callers[caller], method, &path, &parameters);
        if method != "GET" {
            assert_contains(answer(request(1).header("origin", "https://elsewhere.example")).1, "another site");
        }
        for (caller, expected) in statuses.into_iter().enumerate() {
            let (status, body) = answer(request(caller));
            // Only the viewer may see `payments`, and nobody here may see `storefront`.
            let secrets = if caller == 1 || format!("{path}{parameters}").contains("payments") {
                &["storefront"][..]
            } else {
                &["storefront", "payments", "ledger"]
            };
            if status != expected || secrets.iter().any(|secret| body.contains(secret)) {
                faults.push(format!(
                    "{method} {path} as caller {caller}: {status} {}",
                    &body[..body.floor_char_boundary(200)]
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(author.get("/changes/1")["state"], "proposed");
}
