//! A write that was made from an old view is refused, and a refused value is never a dead end.

use serde_json::json;

use crate::support::*;
use crate::team::ready;

fn ledger(values: serde_json::Value) -> serde_json::Value {
    json!({"workload": {"namespace": "payments", "kind": "Deployment", "name": "ledger"}, "values": values})
}

#[test]
fn a_blocked_draft_stays_a_draft_and_a_rejected_change_is_copied() {
    let server = ready(Server::start("demo"));
    let client = server.anonymous();
    let draft = client.ok("POST", "/changes", json!({"workloads": [ledger(json!({}))], "draft": true}));
    let container = draft["items"]["items"][0]["containers"][0]["container"].as_str().unwrap();
    let edit = |request: &str, version: &serde_json::Value| {
        let values = json!({container: {"requests.memory": request, "limits.memory": "4Gi"}});
        client.call("PATCH", "/changes/1", json!({"workloads": [ledger(values)], "version": version}))
    };

    let (status, refused) = edit("lots", &draft["version"]);
    let field = format!("payments/Deployment/ledger/{container}/requests.memory");
    assert_eq!(
        (status, &refused["error"]["code"], &refused["error"]["field"]),
        (400, &json!("invalid"), &json!(field))
    );
    let (_, blocked) = edit("5Gi", &draft["version"]);
    assert_eq!((&blocked["blocked"], client.call("POST", "/changes/1/submit", json!({})).0), (&json!(1), 409));
    assert_eq!(edit("3Gi", &draft["version"]).0, 409);

    let commented = client.ok("POST", "/changes/1/comment", json!({"comment": "Too much."}));
    let (_, mended) = edit("3Gi", &blocked["version"]);
    assert_eq!(commented["version"], blocked["version"]);
    client.act("/changes/1", "submit");
    assert_eq!(client.call("POST", "/changes/1/approve", json!({"version": mended["version"]})).0, 409);
    client.act("/changes/1", "reject");
    let copy = client.ok("POST", "/changes/1/copy", json!({}));
    assert_eq!((&copy["id"], &copy["state"]), (&json!(2), &json!("draft")));
    assert_eq!(copy["items"]["items"][0]["diff"], mended["items"]["items"][0]["diff"]);
}

#[test]
fn an_experiment_needs_its_workload_and_an_edit_from_before_a_switch_is_refused() {
    let server = ready(Server::start("demo"));
    let client = server.anonymous();
    let new = json!({"name": "e", "namespace": "payments", "kind": "Deployment", "workload": "ledger"});
    let typos = [
        (json!({"namespace": "paymnts"}), "namespace"),
        (json!({"kind": "StatefulSet"}), "kind"),
        (json!({"workload": "legder"}), "workload"),
        (json!({"settings": {"containers": ["ap"]}}), "containers"),
    ];
    for (typo, field) in typos {
        let mut misspelt = new.clone();
        json_patch::merge(&mut misspelt, &typo);
        assert_eq!(client.call("POST", "/experiments", misspelt).1["error"]["field"], field);
    }
    client.ok("POST", "/experiments", json!({"name": "later", "namespace": "next-year", "before_workload": true}));

    client.ok("POST", "/experiments", new);
    let opened = client.get("/experiments/e")["form_version"].take();
    let change =
        client.ok("PATCH", "/experiments/e", json!({"mode": "auto", "form_version": opened}))["proposed"].take();
    assert_eq!(client.call("PATCH", "/experiments/e", json!({"mode": "monitor", "form_version": opened})).0, 409);
    assert_eq!(client.act(&format!("/changes/{change}"), "approve")["halted"], json!(null));
}

#[test]
fn of_saves_that_are_made_from_one_version_at_once_exactly_one_is_taken() {
    let server = ready(Server::start("demo"));
    let catalogue = "name,vcpu,memory_gib,on_demand\nm6i.2xlarge,8,32,0.{n}";
    let forms = [
        ("/settings", "/fn/prices/save", vec![("core_hour", "0.{n}"), ("gib_hour", "0.01"), ("currency", "EUR")]),
        ("/nodes/prices", "/fn/catalogue/import", vec![("csv", catalogue)]),
        (
            "/idle",
            "/fn/idle/settings",
            vec![("millicores", "{n}"), ("bytes", "1"), ("gpu", "1"), ("days", "9"), ("protected", "")],
        ),
    ];
    for (page, action, fields) in forms {
        let html = server.wait_for(page, action);
        let form = &html[html.find(&format!("action=\"{action}\"")).unwrap()..];
        let version = &form[form.find("name=\"version\" value=\"").unwrap() + 22..][..17];
        let save = |n: u32| {
            let mut form: Vec<_> =
                fields.iter().map(|(name, text)| (*name, text.replace("{n}", &n.to_string()))).collect();
            form.push(("version", version.into()));
            answer(server.request("POST", action).form(&form)).0
        };
        let mut statuses = std::thread::scope(|scope| {
            let saves = [1, 2, 3, 4].map(|n| scope.spawn(move || save(n)));
            saves.map(|save| save.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409, 409], "{action}");
    }
}

#[test]
fn a_workload_is_in_one_open_shutdown_at_most() {
    let server = ready(Server::start("demo"));
    let client = server.anonymous();
    let wish = json!({"min_days": 7});
    let first = client.ok("POST", "/shutdowns", wish.clone());
    assert_eq!(client.call("POST", "/shutdowns", wish.clone()).0, 400);
    client.act("/changes/1", "withdraw");
    assert_eq!(client.ok("POST", "/shutdowns", wish)["workloads"], first["workloads"]);
}
