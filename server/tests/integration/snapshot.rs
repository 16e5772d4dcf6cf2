use std::io::Read;

use serde_json::{Value, json};

use crate::support::*;

fn unpack(path: &std::path::Path) -> String {
    let mut text = String::new();
    zstd::Decoder::new(std::fs::File::open(path).unwrap()).unwrap().read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_snapshot_gives_the_clusters_answers_and_holds_no_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.plimsoll");
    plimsoll(&format!("snapshot {} {}", path.display(), source(&PROMETHEUS.url))).ok();
    assert!(!unpack(&path).contains("hunter2"));

    let flag = format!("--snapshot {}", path.display());
    let saved = scan(&flag).ok();
    for row in crate::scan::SCAN.json()["containers"].as_array().unwrap() {
        let same = saved.container(row["workload"].as_str().unwrap(), row["container"].as_str().unwrap());
        assert_eq!((&same["current"], &same["recommended"]), (&row["current"], &row["recommended"]));
    }
    assert_eq!(scan(&format!("{flag} -n shop")).ok().json()["summary"]["workloads"], 5);
    scan(&format!("{flag} --long-term-days 35")).fails_with("holds 15 days");
    assert_eq!(plimsoll(&format!("doctor -o json {flag}")).ok().check("Prometheus")["verdict"], "ok");
    assert_contains(Server::start(&format!("serve {flag}")).get("/").1, "This is sandbox as it was on");

    let copy = folder.path().join("copy.plimsoll");
    plimsoll(&format!("snapshot --output {} {flag}", copy.display())).ok();
    assert_eq!(unpack(&copy), unpack(&path));
}

#[test]
fn a_bad_snapshot_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    plimsoll(&format!("snapshot {} --demo -n search", path.display())).ok();
    let whole = std::fs::read(&path).unwrap();
    let text = unpack(&path);
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let mut flipped = whole.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for (bytes, cause) in [
        (b"apiVersion: v1".to_vec(), "is not a whole file from `plimsoll snapshot`"),
        (Vec::new(), "is not a whole file"),
        (whole[..whole.len() / 2].to_vec(), "damaged at record"),
        (flipped, "checksum"),
        (packed(text.trim_end().rsplit_once('\n').unwrap().0), "cut short"),
        (packed(&text.replacen("\"version\":1", "\"version\":2", 1)), "upgrade Plimsoll"),
        (packed(&" ".repeat(20 << 20)), "over 16 MiB"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        scan(&format!("--snapshot {}", path.display())).fails_with(cause);
    }
}

#[test]
fn a_nodes_name_stays_text_on_the_map() {
    let file = tempfile::NamedTempFile::new().unwrap();
    plimsoll(&format!("snapshot {} --demo -n search", file.path().display())).ok();
    let edited = unpack(file.path()).replace("general-14", r#"\"><marquee>"#);
    std::fs::write(&file, zstd::encode_all(edited.as_bytes(), 1).unwrap()).unwrap();
    let page = Server::start(&format!("serve --snapshot {}", file.path().display())).get("/nodes").1;
    assert_contains(&page, r#"title="&quot;&gt;&lt;marquee&gt;: "#);
    assert!(!page.contains("<marquee"));
}

#[test]
fn the_demo_is_seeded_labelled_and_tells_its_stories() {
    let demo = scan("--demo").ok();
    assert_eq!(demo.stdout, scan("--demo").stdout);
    let report = demo.json();
    assert_eq!(report["origin"], "demo");
    assert!((140..160).contains(&report["summary"]["workloads"].as_u64().unwrap()), "{}", report["summary"]);
    for (name, code) in [
        ("basket-sync", "memory-growth"),
        ("image-resizer", "oom-killed"),
        ("ledger", "jvm-heap"),
        ("fraud-scoring", "cpu-throttled"),
        ("token-refresh", "runs-too-short"),
        ("vector-api", "insufficient-data"),
        ("log-agent", "uneven-pods"),
    ] {
        assert_notice(&find(&report["containers"], json!({"container": name})), code, "");
    }
    assert_ne!(demo.container("nightly-rollup", "nightly-rollup")["recommended"], Value::Null);
}
