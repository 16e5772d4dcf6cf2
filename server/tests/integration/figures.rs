//! A figure is the same wherever it is shown, and what is unknown or only possible is said to be.

use plimsoll_model::{Amount, Prices, format};
use serde_json::{Value, json};

use crate::client::column;
use crate::support::*;
use crate::team::ready;

fn demo() -> Server {
    ready(Server::start("demo"))
}

fn amount(value: &Value) -> Amount {
    serde_json::from_value(value.clone()).unwrap()
}

fn prices_of(server: &Server) -> Prices {
    serde_json::from_str(&server.get("/fn/prices/get").1).unwrap()
}

fn workload(namespace: &str, name: &str) -> Value {
    json!({"namespace": namespace, "kind": "Deployment", "name": name})
}

#[test]
fn a_saving_is_the_same_on_the_list_the_page_the_change_and_its_report() {
    let server = demo();
    let client = server.anonymous();
    let (_, list) = server.get("/fn/workloads/list?search=kind%3DDeployment%26show%3Dsavings");
    let rows = list.parse::<Value>().unwrap()["rows"]["items"].take();
    // A sidecar that is injected is in a workload's totals, and in no change of its template.
    let id = &rows[0]["id"];
    let change = client.ok("POST", "/changes", json!({"workloads": [{"workload": id}]}));
    let totals = &rows[0]["totals"];
    let listed = prices_of(&server).monthly(amount(&totals["requested"]) - amount(&totals["recommended"]));
    let [namespace, name] = ["namespace", "name"].map(|part| id[part].as_str().unwrap());
    let workload_page = format!("/workloads/{namespace}/Deployment/{name}");
    let report = |view: &str| client.ok("POST", "/reports", json!({"view": view}))["url"].as_str().unwrap().to_owned();
    for path in ["/", "/workloads", &workload_page, &report(&workload_page), &report("/workloads")] {
        assert_contains(server.get(path).1, &format!(">{listed}<"));
    }

    let exported = client.get(&format!("/recommendations.json?namespace={namespace}&kind=Deployment&q={name}"));
    assert_eq!(&exported["summary"]["totals"], totals);
    let overview = server.get("/fn/overview?search=").1.parse::<Value>().unwrap();
    assert_eq!(client.get("/recommendations.json")["summary"]["workloads"], overview["summary"]["workloads"]);
    let whole = &plimsoll("scan --demo --output json").ok().json()["summary"]["totals"];
    let saving = prices_of(&server).monthly(amount(&whole["requested"]) - amount(&whole["recommended"]));
    assert_contains(server.get("/").1, &format!(">{saving}<"));

    let freed = amount(&change["freed"]);
    let changed = prices_of(&server).monthly(freed);
    for path in ["/changes", "/changes/1", &report("/changes/1")] {
        assert_contains(server.get(path).1, &format!(">{changed}<"));
    }
    let page = server.get("/changes/1").1;
    assert_contains(&page, "Requests it would free");
    assert_contains(&page, &format::freed(freed));
    let shared = server.get(&report("/changes/1")).1;
    assert_contains(shared, &format!("<title>Change 1: {}</title>", change["title"].as_str().unwrap()));
}

#[test]
fn the_node_plan_is_one_document_and_its_drain_is_worth_its_nodes() {
    let server = demo();
    let client = server.anonymous();
    let plan = client.get("/node-plan");
    let printed = plimsoll("nodes --demo --output json").ok().json();
    let keys = |document: &Value| document.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(keys(&plan), keys(&printed));
    assert_eq!(plan["after_sizing"]["saving"], printed["after_sizing"]["saving"]);

    let drain = client.ok("POST", "/drains", json!({}));
    let monthly = |cost: &Value| format::money(cost["monthly"].as_f64().unwrap(), "USD");
    assert_eq!(monthly(&drain["nodes_freed"]["cost"]), monthly(&plan["saving"]));
    for path in ["/nodes/plan", "/changes", "/changes/1"] {
        assert_contains(server.get(path).1, &format!(">{}<", monthly(&plan["saving"])));
    }

    for pool in client.get("/what-if")["pools"].as_array().unwrap() {
        let best = pool["outlays"][2]["cost"]["monthly"].as_f64().unwrap();
        let bound = pool["lower_bound"].as_f64().unwrap();
        let is_kept_whole = pool["mix"].as_array().unwrap().is_empty();
        assert!(bound <= best + 0.01 && (!is_kept_whole || bound >= best - 0.01), "{pool}");
    }
}

#[test]
fn a_team_on_nodes_without_a_price_has_no_cost() {
    let server = demo();
    let catalogue = [("csv", "name,vcpu,memory_gib,on_demand_usd_per_hour\nm6i.2xlarge,8,32,0.4")];
    assert_eq!(answer(server.request("POST", "/fn/catalogue/import").form(&catalogue)).0, 200);
    let teams = server.anonymous().get("/nodes")["teams"].take();
    let teams: Vec<plimsoll_model::TeamRow> = serde_json::from_value(teams).unwrap();
    let unpriced: Vec<_> = teams.iter().filter(|team| team.unpriced_nodes > 0).collect();
    assert!(!unpriced.is_empty());
    for team in unpriced {
        let shown = team.describe(team.monthly, "USD");
        assert!(if team.priced_nodes == 0 { shown == "unknown" } else { shown.starts_with("over $") }, "{shown}");
    }
}

#[test]
fn a_scheduled_buffer_is_priced_over_its_schedule_and_is_edited_whole() {
    let server = demo();
    let client = server.anonymous();
    let mut form = json!({
        "namespace": "storefront", "name": "night", "workload": "Deployment/cart",
        "schedules": "daily 00:00-06:00 UTC 8"
    });
    let row = client.ok("POST", "/buffer-previews", form.clone())["row"].take();
    assert_eq!((&row["count"], &row["mean_count"]), (&json!(0), &json!(2.0)));
    let change = client.ok("POST", "/buffers", form.clone());
    let cost = prices_of(&server).monthly(amount(&row["chunk"]) * 2.0);
    assert_contains(&change["title"], &format!("about {cost} a month"));

    // The schedule moves the count, which an edit therefore leaves alone.
    form["name"] = "cart".into();
    let edit = client.ok("POST", "/buffers", form.clone());
    assert!(!edit["items"]["items"][0]["operation"].to_string().contains(r#""spec","replicas""#));
    form["version"] = "v0".into();
    client.is_refused("POST", "/buffers", form, "outdated");
}

#[test]
fn an_experiments_saving_keeps_to_its_bounds() {
    let server = demo();
    let client = server.anonymous();
    let totals = |name: &str, settings: Value| {
        let new = json!({
            "name": name, "namespace": "payments", "kind": "Deployment", "workload": "ledger", "mode": "auto",
            "settings": settings
        });
        let change = client.ok("POST", "/experiments", new)["proposed"].take();
        let shown = client.get(&format!("/experiments/{name}"))["evidence"]["workload"]["row"]["totals"].take();
        (amount(&client.get(&format!("/changes/{change}"))["freed"]), shown)
    };
    let (freed, shown) = totals("free", json!({}));
    assert_eq!(freed, amount(&shown["requested"]) - amount(&shown["recommended"]));
    assert!(freed.cores > 0.0);
    let (bounded, _) = totals("bounded", json!({"resources": "cpu", "min": {"cpu": "15"}}));
    assert!(bounded.cores < 0.0 && bounded.bytes == 0.0, "{bounded:?}");

    let new = json!({"name": "all", "namespace": "payments", "settings": {"resources": "cpu"}});
    client.ok("POST", "/experiments", new);
    let whole = client.get("/experiments/all")["evidence"]["namespace"]["totals"].take();
    assert_eq!(whole["requested"]["bytes"], whole["recommended"]["bytes"]);
}

#[test]
fn the_demos_quota_counts_its_pods_after_a_resize() {
    let server = demo();
    let client = server.anonymous();
    let used = || {
        let detail = client.get("/quotas/payments").to_string();
        detail.split(r#""used":"#).nth(1).unwrap().split(['}', ',']).next().unwrap().parse::<f64>().unwrap()
    };
    let before = used();
    let change = client.propose(json!({"workloads": [{"workload": workload("payments", "ledger")}]}));
    let freed = amount(&client.act(&change, "approve")["freed"]);
    plimsoll_end2end::eventually("the quota is counted", || {
        ((before - used() - freed.cores).abs() < 0.01).then_some(())
    });
}

#[test]
fn a_cron_jobs_chart_reaches_the_peak_in_its_table() {
    let server = demo();
    let (_, list) = server.get("/fn/workloads/list?search=kind%3DCronJob");
    let rows = list.parse::<Value>().unwrap()["rows"]["items"].take();
    let with_usage: Vec<_> = rows.as_array().unwrap().iter().filter(|row| row["declined"].is_null()).collect();
    assert!(!with_usage.is_empty());
    for row in with_usage {
        let [namespace, name] = ["namespace", "name"].map(|part| row["id"][part].as_str().unwrap());
        let path = format!("/fn/workloads/get?search=&id[namespace]={namespace}&id[kind]=CronJob&id[name]={name}");
        let container = server.get(&path).1.parse::<Value>().unwrap()["containers"][0].take();
        let chart: Value = container["cpu"]["over_time"]["option"].as_str().unwrap().parse().unwrap();
        let unit = if chart["yAxis"].to_string().contains("millicores") { 0.001 } else { 1.0 };
        let is_usage =
            |series: &&Value| ["Usage", "Busiest pod", "Start-up burst"].iter().any(|name| series["name"] == *name);
        let points = chart["series"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_usage)
            .flat_map(|series| series["data"].as_array().unwrap());
        let drawn = points.filter_map(|point| point[1].as_f64()).fold(0.0, f64::max) * unit;
        let peaks =
            container["spread"].as_array().unwrap().iter().filter_map(|group| group["cpu_peaks"]["max"].as_f64());
        let listed = peaks.fold(0.0, f64::max);
        assert!((drawn - listed).abs() < 0.01, "{name}: {drawn} and {listed}");
    }
}

#[test]
fn the_audit_log_has_windows_comments_exports_and_failed_sign_ins() {
    let server = Server::with_accounts("demo");
    let admin = server.sign_in("admin");
    let author = server.person("author", "proposer");
    let workloads =
        [workload("payments", "ledger"), workload("storefront", "image-resizer")].map(|id| json!({"workload": id}));
    let change = author.propose(json!({"workloads": workloads}));
    admin.ok(
        "POST",
        &format!("{change}/approve"),
        json!({"comment": "storefront agrees", "window_start": "2100-01-01"}),
    );
    author.get(&format!("{change}/export"));
    admin.get("/audit.json");
    for name in ["author", "a-password-by-mistake"] {
        answer(server.request("POST", "/sign-in").form(&[("name", name), ("password", "wrong")]));
    }

    let all = admin.get("/audit?q=");
    for action in ["change.exported", "audit.exported", "account.sign-in-failed"] {
        assert!(column(&all, "action").contains(&action.into()), "{action}");
    }
    assert_contains(&all, "storefront agrees");
    assert!(!all.to_string().contains("by-mistake"));
    let part = server.person("reader", "viewer:payments").get("/audit").to_string();
    assert!(part.contains("Window: from 1 Jan 2100") && !part.contains("storefront"), "{part}");
}
