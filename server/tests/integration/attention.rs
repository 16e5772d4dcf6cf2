//! Idle workloads, notifications and the MCP tools. The official client's test is among the browser tests.

use plimsoll_cluster::Json;
use plimsoll_common::clock::Clock;
use plimsoll_end2end::{History, MetricsStore, Process, Receiver, eventually, free_port, run, staging};
use plimsoll_model::{Caller, Expected, NotificationQuery};
use serde_json::{Value, json};

use crate::access::demo_dashboard;
use crate::client::column;
use crate::support::*;
use crate::team::ready;
use crate::yard::Yard;

const SECRET: &str = "a secret of some length";

#[test]
fn a_shutdown_goes_through_scalers_rests_hpas_and_leaves_out_what_is_protected() {
    let yard = Yard::with_nodes(1);
    let mut history = History::default();
    let folder = tempfile::tempdir().unwrap();
    staging::add_history(&mut history, *ANCHOR);
    history
        .pod("staging", "db-0", &["StatefulSet/db"], "node-0", *ANCHOR - 9 * 86_400..*ANCHOR + 86_400)
        .container("app", |_| 0.001, |_| 40.0)
        .traffic(|_| 10.0);
    yard.0.apply(&(plimsoll("crds").ok().stdout));
    yard.0.apply(&staging::manifests());
    for command in [
        "autoscale deployment abandoned --cpu=80% --min=2 --max=4",
        "annotate deployment weekend plimsoll.io/opt-out=true",
        "create cronjob nightly --image=x --schedule=@yearly",
    ] {
        yard.0.kubectl(&format!("{command} -n staging"));
    }
    let spec =
        json!({"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "forgotten"}, "replicas": 2});
    yard.0.apply(
        &json!({
            "apiVersion": "plimsoll.io/v1alpha1", "kind": "Scaler",
            "metadata": {"name": "front", "namespace": "staging"}, "spec": spec
        })
        .to_string(),
    );
    let template =
        json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "app", "image": "db"}]}});
    let spec = json!({
        "selector": {"matchLabels": {"app": "db"}}, "template": template,
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}
    });
    yard.0.apply(
        &json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": "staging"},
            "spec": spec
        })
        .to_string(),
    );
    yard.0.wait_for_pods("staging", 11);
    let prometheus = MetricsStore::prometheus(&history.named_after(&yard.0));
    let flags = format!(
        "serve {} --prometheus-url {} --database sqlite://{}/db",
        yard.source(),
        prometheus.url,
        folder.path().display()
    );
    ready(Server::start(&flags)).wait_for("/api/v1/idle", "abandoned");

    // The record outlives the usage that it came from.
    let server = ready(Server::start(&format!("{flags} --long-term-days 8")));
    let client = server.anonymous();
    let mut wish = json!({"namespace": "staging", "min_days": 2, "suspend_cron_jobs": true});
    let list = client.get("/idle?namespace=Staging");
    let days = |name: &str| find(&list["items"], json!({"name": name}))["idle_days"].as_f64().unwrap().round();
    assert_eq!(
        (["abandoned", "forgotten", "weekend"].map(days), &list["total"], &list["unmeasured"]),
        ([12.0, 11.0, 3.0], &json!(4), &json!(1))
    );
    let set = |edit: Value| {
        let mut settings = list["settings"].clone();
        json_patch::merge(&mut settings, &edit);
        client.ok("PUT", "/idle-settings", settings)
    };
    set(json!({"protected_namespaces": ["stag*"]}));
    client.is_invalid("POST", "/shutdowns", wish.clone(), "namespace is protected");
    set(json!({}));

    let review = client.ok("POST", "/shutdowns", wish.clone());
    assert_contains(&review["left_out"], "opt-out");
    let change = format!("/changes/{}", review["id"]);
    set(json!({"cpu_cores": 0.001}));
    client.is_blocked(&change, "idle");
    set(json!({}));
    client.act(&change, "approve");
    client.wait_until(&change, "verified");
    let spec = |object: &str| yard.0.get(&format!("{object} -n staging"))["spec"].take();
    assert_eq!(
        (yard.0.running_pods("staging").len(), &spec("scaler front")["replicas"], &spec("cronjob nightly")["suspend"]),
        (7, &json!(0), &json!(true))
    );

    client.wait_until(&format!("/changes/{}", client.act(&change, "undo")["id"]), "verified");
    assert_eq!((yard.0.running_pods("staging").len(), &spec("cronjob nightly")["suspend"]), (11, &json!(false)));
    wish["workloads"] = json!([{"namespace": "staging", "kind": "Deployment", "name": "proxy"}]);
    wish["suspend_cron_jobs"] = false.into();
    client.is_invalid("POST", "/shutdowns", json!({"workloads": []}), "No workload is selected");
    yard.0.kubectl("annotate deployment weekend plimsoll.io/opt-out- -n staging");
    eventually("only its three days keep the weekend's service", || {
        let why = find(&client.get("/idle?min_days=2")["items"], json!({"name": "weekend"}))["kept_because"].take();
        (!why.as_str().expect("it is kept").contains("opt-out")).then_some(())
    });
    let stateful = json!({"workloads": [{"namespace": "staging", "kind": "StatefulSet", "name": "db"}]});
    client.is_invalid("POST", "/shutdowns", stateful, "Its claims are deleted");
    client.is_invalid("POST", "/shutdowns", wish, "not known to have been idle");
}

#[test]
fn what_is_raised_while_alertmanager_is_down_arrives_after_a_kill_and_resolves() {
    let database = Database::new();
    let address = format!("127.0.0.1:{}", free_port());
    let yard = Yard::with_nodes(1);
    yard.deploy("web", 1, 100, json!({}));
    let flags = format!("--database {} --lease-seconds=6", database.url);
    let server = yard.serve(&flags);
    server.anonymous().ok(
        "POST",
        "/destinations",
        json!({"name": "pager", "channel": "alertmanager", "url": format!("http://{address}/")}),
    );
    let edit = json!({
        "workload": {"namespace": "default", "kind": "Deployment", "name": "web"},
        "values": {"app": {"requests.cpu": "50m"}}
    });
    let change = server.anonymous().propose(json!({"workloads": [edit]}));
    server.wait_for("/api/v1/destinations", "Connection refused");
    drop(server);

    let process = Process::prepare("alertmanager");
    process.write("alertmanager.yml", "{route: {receiver: nobody}, receivers: [{name: nobody}]}");
    let listen = format!("--web.listen-address={address}");
    // Debian's build wants its templates in /usr/share, so it gets a view of its own in which they are.
    let in_place = r#"mount --bind "$(dirname "$(command -v "$0")")/../share" /usr/share && exec "$0" "$@""#;
    let own_view = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", in_place, "prometheus-alertmanager"];
    let settings = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address=", &listen];
    let alertmanager = process.start([&own_view[..], &settings].concat());
    alertmanager.wait_for_http(&format!("http://{address}/-/ready"));
    let server = yard.serve(&flags);
    let alerts = || {
        reqwest::blocking::get(format!("http://{address}/api/v2/alerts?filter=namespace=default"))
            .ok()?
            .json::<Value>()
            .ok()
    };
    let alert = eventually("the alert arrives", || alerts()?.get(0).cloned());
    assert_eq!(
        (alert["labels"]["alertname"].text(), alert["labels"]["subject"].text()),
        ("PlimsollAwaitingReview", "Change 1")
    );
    server.anonymous().act(&change, "withdraw");
    eventually("it resolves", || alerts().filter(|all| all.items().is_empty()));
}

#[test]
fn each_notification_is_sent_once_signed_and_in_scope_with_a_weekly_digest() {
    let clock = Clock::default();
    let admin = Caller::admin("tester");
    let dashboard = demo_dashboard(&[], &clock);
    let hook = Receiver::start(&[503]);
    let slack = Receiver::start(&[]);
    let moved = Receiver::start(&[307; 9]);
    let notifications = &dashboard.services.notifications;
    for destination in [
        json!({"name": "hook", "channel": "webhook", "url": hook.url, "secret": SECRET, "severity": "critical"}),
        json!({
            "name": "chat", "channel": "slack", "url": format!("{}/hidden", slack.url), "namespaces": ["pay*"],
            "weekly_digest": true
        }),
        json!({"name": "moved", "channel": "slack", "url": moved.url}),
    ] {
        RUNTIME
            .block_on(notifications.save_destination(
                &admin,
                serde_json::from_value(destination).unwrap(),
                Expected::Anything,
            ))
            .unwrap();
    }
    let pass = |seconds| {
        clock.advance(seconds);
        RUNTIME.block_on(async {
            (dashboard.notifier.notice().await.unwrap(), dashboard.notifier.deliver().await.unwrap())
        })
    };
    let proposal = json!({"title": "<!channel>", "filter": {"namespace": "payments", "q": "ledger"}});
    RUNTIME.block_on(dashboard.services.resizing.propose(&admin, serde_json::from_value(proposal).unwrap())).unwrap();
    for seconds in [0, 10, 700, 700] {
        pass(seconds);
    }

    let page = |page| {
        json!(
            RUNTIME
                .block_on(notifications.list(&admin, &NotificationQuery { page: Some(page), ..Default::default() }))
                .unwrap()
        )
    };
    let topics: Vec<_> = (1..=6).flat_map(|number| column(&page(number), "topic")).collect();
    for topic in ["idle", "oom-kill", "throttling", "under-provisioned", "over-provisioned", "awaiting-review"] {
        assert!(topics.contains(&topic.into()), "{topic}");
    }
    let calls = hook.calls();
    let critical = column(&page(1), "severity").iter().filter(|severity| *severity == "critical").count();
    assert_eq!((calls.len(), &calls[0]), (critical + 1, &calls[1]));
    let (signature, body) = hook.last_signed();
    let (time, digest) = signature.trim_start_matches("t=").split_once(",sha256=").unwrap();
    assert_contains(
        run(".".as_ref(), &["openssl", "dgst", "-sha256", "-hmac", SECRET], &format!("{time}.{body}")).unwrap(),
        digest,
    );
    let texts = || slack.calls().iter().map(|entry| entry.1["text"].text().to_owned()).collect::<Vec<_>>();
    assert!(
        texts().iter().any(|message| message.contains("&lt;!channel&gt;"))
            && texts().iter().all(|message| message.contains("payments/") || message.contains("Change 1")),
        "{:?}",
        texts()
    );
    let listed = json!(RUNTIME.block_on(notifications.destinations(&admin)).unwrap()).to_string();
    assert!(
        listed.contains("redirects are not followed") && !listed.contains(SECRET) && !listed.contains("hidden"),
        "{listed}"
    );

    let before = texts().len();
    for seconds in [7 * 86_400, 10] {
        pass(seconds);
    }
    assert_eq!(texts().len(), before + 1);
    assert_contains(&texts()[before], "/r/");
}

#[test]
fn every_tool_answers_within_its_tokens_scope() {
    let server = Server::with_accounts("demo");
    let admin = server.sign_in("admin");
    let viewer = server.person("viewer", "viewer:payments");
    admin.ok(
        "POST",
        "/experiments",
        json!({"name": "ledger", "namespace": "payments", "kind": "Deployment", "workload": "ledger"}),
    );
    assert_eq!(answer(admin.request("POST", "/generateRecommendations?experiment_name=ledger")).0, 201);
    let call = |client: &crate::client::Client, name: &str, arguments: Value| {
        let body = json!({
            "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}
        });
        let (_, text) =
            answer(client.request("POST", "/mcp/").header("accept", "application/json, text/event-stream").json(&body));
        serde_json::from_str::<Value>(&text).unwrap_or_else(|_| panic!("{text}"))["result"].take()
    };
    for tool in ["recommendations", "idle_workloads", "quotas", "buffers", "gpus", "notifications", "changes"] {
        let result = call(&viewer, &format!("list_{tool}"), json!({}));
        assert!(
            result["structuredContent"].is_object() && !result.to_string().contains("storefront"),
            "{tool}: {result}"
        );
    }
    assert_eq!([&viewer, &admin].map(|client| call(client, "list_nodes", json!({}))["isError"].take()), [true, false]);
    assert_eq!(call(&admin, "list_recommendations", json!({"page": 2}))["structuredContent"]["page"], 2);
    let right_size = |client| call(client, "propose_right_sizing", json!({"namespace": "payments", "q": "ledger"}));
    assert_eq!(
        (&right_size(&viewer)["isError"], &right_size(&admin)["structuredContent"]["state"]),
        (&json!(true), &json!("proposed"))
    );

    let items = |name: &str, arguments| call(&viewer, name, arguments)["structuredContent"]["items"].take();
    assert_eq!(items("listAllExperiments", json!({}))[0]["experiment_name"], "ledger");
    let container =
        items("listAllRecommendations", json!({}))[0]["kubernetes_objects"][0]["containers"][0]["container_name"]
            .take();
    for (tool, list) in [
        ("getCostOptimizedRecommendations", "costRecommendations"),
        ("getPerformanceRecommendations", "performanceRecommendations"),
    ] {
        assert!(
            items(tool, json!({"containerName": container}))[0][list][0]["config"]["requests"]["cpu"]["amount"]
                .is_number()
        );
    }
    assert_eq!(items("getIdleWorkloads", json!({})), json!([]));
}
