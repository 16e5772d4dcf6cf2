//! Limits, secrets, Plimsoll's own metrics, and the reference pages that are generated.

use clap::CommandFactory;
use plimsoll_cluster::Json;
use plimsoll_end2end::{Gateway, Postgres, Receiver, Reply, eventually};
use serde_json::{Value, json};

use crate::client::{Client, PASSWORD};
use crate::support::*;
use crate::team::ready;

const SECRET: &str = "hunter2-and-then-some";

#[test]
fn what_is_past_a_limit_is_refused() {
    let server = ready(Server::start("demo"));
    let post = |path: &str, body: String| {
        answer(server.request("POST", path).header("content-type", "application/json").body(body))
    };
    assert_eq!(post("/api/v1/changes", " ".repeat((1 << 20) + 1)).0, 413);
    assert_contains(post("/api/v1/scalers", format!(r#"{{"hooks":{}"#, "[".repeat(5000))).1, "recursion limit");
    for (patterns, cause) in [(json!(["(.{1000}){1000}"]), "size limit"), (json!(vec!["a"; 201]), "at most 200")] {
        server.anonymous().is_invalid("POST", "/job-previews", json!({"include": {"workloads": patterns}}), cause);
    }

    let strict = Server::start("serve --rate-limit 2");
    let refusal = (0..1000)
        .map(|_| strict.request("GET", "/api/v1/me").send().unwrap())
        .find(|response| response.status() == 429);
    assert_eq!((refusal.unwrap().headers()["retry-after"].as_bytes(), strict.get("/healthz").0), (&b"1"[..], 200));
    eventually("it answers again", || (strict.get("/api/v1/me").0 == 200).then_some(()));
}

#[test]
fn a_refusal_that_leaves_the_body_unread_reaches_the_client_and_ends_the_connection() {
    let server = Server::with_accounts("serve");
    let post = |client: &Client, path: &str, body: String| {
        let request = client.request("POST", path).header("content-type", "application/json");
        let response = request.body(body).send().unwrap();
        (response.status().as_u16(), response.headers().get("connection").is_some_and(|header| header == "close"))
    };
    let stranger = server.anonymous();
    let admin = server.sign_in("admin");
    for _ in 0..10 {
        assert_eq!(post(&admin, "/api/v1/changes", " ".repeat(8 << 20)), (413, true));
        assert_eq!(post(&stranger, "/api/v1/changes", " ".repeat(1 << 19)), (401, true));
        assert_eq!(post(&stranger, "/updateResults", " ".repeat(8 << 20)), (401, true));
        assert_eq!(post(&admin, "/api/v1/changes", "{".into()), (400, false));
    }
}

#[test]
fn no_secret_reaches_a_log_a_page_a_report_or_a_snapshot() {
    let postgres = Postgres::start();
    let folder = tempfile::tempdir().unwrap();
    let hook = Receiver::start(&[500; 99]);
    let gateway = Gateway::start(|_| Reply::Forward(PROMETHEUS.url.clone()));
    let snapshot = folder.path().join("snapshot");
    let url = format!("{}/?key={SECRET}", gateway.url.replace("://", &format!("://user:{SECRET}@")));
    let database = postgres.url.replace('@', &format!(":{SECRET}@"));
    let flags = format!("{} --prometheus-header X-Key:{SECRET} --database {database}", source(&url));
    std::fs::write(folder.path().join("password"), PASSWORD).unwrap();
    let arguments = format!("serve {flags} --auth local --admin-password-file {}/password", folder.path().display());
    let server = ready(Server::start_within(&["env", "PLIMSOLL_LOG=debug"], &arguments));
    let admin = server.sign_in("admin");
    let token = admin.ok("POST", "/tokens", json!({"name": "ci", "grant": "admin", "days": 1}));
    let destination =
        json!({"name": "hook", "channel": "webhook", "url": format!("{}/{SECRET}", hook.url), "secret": SECRET});
    server.bearing(&token).ok("POST", "/destinations", destination);
    eventually("a delivery has failed", || admin.get("/destinations").to_string().contains("500").then_some(()));

    let saved = plimsoll(&format!("snapshot {} {flags}", snapshot.display())).ok().stderr;
    let mut seen =
        String::from_utf8(zstd::decode_all(std::fs::File::open(snapshot).unwrap()).unwrap()).unwrap() + &saved;
    drop(gateway);
    seen += &scan(&flags).fails_with("did not answer").stderr;
    seen +=
        &scan(&format!("--demo --database postgres://user:{SECRET}@127.0.0.1:1/none")).fails_with("PostgreSQL").stderr;
    let report = admin.ok("POST", "/reports", json!({"view": "/workloads/shop/Deployment/web"}))["url"].take();
    let pages = "/ /workloads/shop/Deployment/web /diagnostics /notifications /settings /account /audit /metrics \
        /api/v1/destinations";
    for page in pages.split(' ').chain([report.text()]) {
        seen += &admin.page(page).1;
    }
    seen += &server.log();
    for secret in ["hunter2", PASSWORD, token["secret"].text(), admin.headers[0].1.trim_start_matches("plimsoll=")] {
        assert_eq!(
            seen.lines().find(|line| line.contains(secret)).map(|line| line.chars().take(600).collect::<String>()),
            None
        );
    }
}

#[test]
fn metrics_count_queries_reconciles_changes_and_savings() {
    let server = ready(Server::start(&format!("serve {}", source(&PROMETHEUS.url))));
    for series in [
        "plimsoll_collection_lag_seconds ",
        r#"plimsoll_queries_total{kind="remote-read",outcome="error"} 0"#,
        r#"plimsoll_reconciles_total{controller="collection",outcome="ok"} 1"#,
        r#"plimsoll_monthly_savings{namespace="shop",currency="USD"} "#,
        r#"plimsoll_changes{state="stopped"} 0"#,
    ] {
        server.wait_for("/metrics", series);
    }
}

#[test]
fn every_subject_of_the_demo_makes_a_report() {
    let server = ready(Server::with_accounts("demo"));
    let admin = server.sign_in("admin");
    let outsider = server.person("ana", "viewer:search");
    admin.ok("POST", "/experiments", json!({"name": "=cart", "namespace": "storefront"}));
    eventually("buffers are read", || admin.get("/buffers").to_string().contains("cart").then_some(()));
    for (view, words) in [
        ("/nodes", "gpu-02"),
        ("/namespaces/payments", "requests.cpu"),
        ("/buffers", "cart"),
        ("/scalers", "exporter"),
        ("/gpus", "embeddings"),
        ("/idle?namespace=staging", "busiest pod"),
        ("/experiments", "=cart"),
    ] {
        let url = admin.ok("POST", "/reports", json!({ "view": view }))["url"].take();
        for file in ["", "/report.csv", "/report.json"] {
            assert_contains(admin.page(&format!("{}{file}", url.text())).1, words);
        }
        assert_eq!(outsider.page(url.text()).0, 403, "{view}");
    }
    outsider.is_refused("POST", "/reports", json!({"view": "/nodes"}), "role-missing");
}

fn cell(text: impl ToString) -> String {
    text.to_string().replace('|', "\\|").replace('\n', " ")
}

/// A flag with a heading is the same wherever it is taken, so it is listed once.
fn configuration() -> String {
    let mut root = plimsoll::cli::Cli::command();
    root.build();
    let mut sections = Vec::<(String, Vec<&str>, Vec<String>)>::new();
    for (command, flag) in
        root.get_subcommands().flat_map(|command| command.get_arguments().map(move |flag| (command.get_name(), flag)))
    {
        let (Some(long), Some(variable)) = (flag.get_long(), flag.get_env()) else { continue };
        let text = if flag.is_global_set() { "Every command".to_owned() } else { format!("`{command}`") };
        let heading = flag.get_help_heading().filter(|_| !flag.is_global_set()).map_or(text, String::from);
        let default: Vec<_> =
            flag.get_default_values().iter().map(|default| format!("`{}`", default.display())).collect();
        let help = cell(flag.get_help().map(ToString::to_string).unwrap_or_default());
        let row = format!("| `--{long}` | `{}` | {} | {help} |\n", variable.display(), default.join(", "));
        let index = sections.iter().position(|entry| entry.0 == heading).unwrap_or_else(|| {
            sections.push((heading, Vec::new(), Vec::new()));
            sections.len() - 1
        });
        let (_, commands, rows) = &mut sections[index];
        commands.extend(Some(command).filter(|command| !commands.contains(command)));
        rows.extend(Some(row).filter(|row| !rows.contains(row)));
    }
    let section = |(heading, commands, rows): (String, Vec<&str>, Vec<String>)| {
        let scope = if heading.starts_with(['`', 'E']) {
            String::new()
        } else {
            format!("For `{}`.\n\n", commands.join("`, `"))
        };
        format!(
            "\n## {heading}\n\n{scope}| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n{}",
            rows.concat()
        )
    };
    sections.sort_by_key(|(heading, ..)| heading.starts_with('`'));
    format!(
        "# Configuration\n\nGenerated from the program's flags by `./dev docs`.\n{}",
        sections.into_iter().map(section).collect::<String>()
    )
}

fn api(description: &Value) -> String {
    let type_of = |content: &Value| {
        let schema = &content["application/json"]["schema"];
        let named = |schema: &Value| {
            schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).map(|name| format!("`{name}`"))
        };
        let media = content.as_object().and_then(|all| all.keys().next().cloned());
        named(schema).or(named(&schema["items"]).map(|item| format!("list of {item}"))).or(media).unwrap_or_default()
    };
    let mut text = "# API\n\nGenerated by `./dev docs` from `/api/v1/openapi.json`, which also has each type's \
    fields. Paths are under `/api/v1`.\n\n\
        | Route | Parameters | Body | Answer | What it does |\n|---|---|---|---|---|\n"
        .to_owned();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, value) in methods.as_object().unwrap() {
            let parameters = value["parameters"]
                .items()
                .iter()
                .filter(|parameter| parameter["in"] == "query")
                .map(|parameter| format!("`{}`", parameter["name"].text()));
            let parameters = parameters.collect::<Vec<_>>().join(" ");
            let answer = value["responses"].as_object().unwrap().values().next().unwrap();
            let body = type_of(&value["requestBody"]["content"]);
            let answer = type_of(&answer["content"]);
            let purpose = cell(format!("{} {}", value["summary"].text(), value["description"].text()).trim());
            text += &format!("| `{} {path}` | {parameters} | {body} | {answer} | {purpose} |\n", method.to_uppercase());
        }
    }
    text
}

#[test]
fn a_flattened_schema_allows_the_fields_beside_it() {
    let description = Server::start("serve").anonymous().get("/openapi.json");
    let schemas = description["components"]["schemas"].as_object().unwrap();
    for (name, schema) in schemas {
        for part in schema["allOf"].as_array().into_iter().flatten() {
            let part = part["$ref"].as_str().map_or(part, |path| description.pointer(&path[1..]).unwrap());
            assert_ne!(part["additionalProperties"], false, "{name}");
        }
    }
    assert_eq!(schemas["Automation"]["allOf"][0]["properties"]["paused"]["type"], "boolean");
    assert_eq!(schemas["Brake"]["additionalProperties"], false);
}

#[test]
fn the_generated_reference_is_current() {
    let description = Server::start("serve").anonymous().get("/openapi.json");
    assert_eq!(description["components"]["schemas"]["Term"]["enum"], json!(["short", "medium", "long"]));
    for (name, text) in [("configuration", configuration()), ("api", api(&description))] {
        let path = format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("PLIMSOLL_WRITE_DOCS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|kept| kept == text),
            "docs/{name}.md is out of date: run ./dev docs"
        );
    }
}
