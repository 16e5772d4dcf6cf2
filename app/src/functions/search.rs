use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::AppError;
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::urls::{parse_query, workload_path},
    plimsoll_model::{ChangeQuery, WorkloadQuery},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hit {
    pub kind: String,
    pub name: String,
    /// Where it is, or how it stands.
    pub detail: String,
    pub path: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Hits {
    /// The first few of each kind. Those that are named exactly as was typed come first.
    pub shown: Vec<Hit>,
    pub total: usize,
}

#[server(prefix = "/fn", endpoint = "search", input = GetUrl)]
pub async fn search_everything(search: String) -> Result<Hits, AppError> {
    const MOST_OF_A_KIND: usize = 10;
    let (services, caller) = asking()?;
    let q = parse_query(&search)?.q.trim().to_lowercase();
    if q.is_empty() {
        return Ok(Hits::default());
    }
    let hit = |kind: &str, name: String, detail: String, path: String| Hit { kind: kind.into(), name, detail, path };
    let named = |kind: &str, prefix: &str, names: Vec<String>| {
        let found = names.into_iter().filter(|name| q.split_whitespace().all(|word| name.contains(word)));
        let hits: Vec<_> =
            found.map(|name| hit(kind, name.clone(), String::new(), format!("{prefix}/{name}"))).collect();
        (hits.len(), hits)
    };

    let list = services.recommendations.workloads(&caller, &WorkloadQuery { q: q.clone(), ..Default::default() })?;
    let workloads = list.rows.items.into_iter().map(|row| {
        let path = workload_path(&row.id);
        hit(&row.id.kind, row.id.name, row.id.namespace, path)
    });
    let changes = services.changes.list(&caller, &ChangeQuery { q: q.clone(), ..Default::default() }).await?.changes;
    let change_hits = changes.items.into_iter().map(|change| {
        hit(
            "Change",
            change.title,
            format!("#{} · {}", change.id, change.state.label()),
            format!("/changes/{}", change.id),
        )
    });
    let groups = [
        named("Namespace", "/namespaces", list.namespaces),
        (list.rows.total, workloads.collect()),
        named("Node", "/nodes/named", services.nodes.names(&caller)),
        (changes.total, change_hits.collect()),
    ];

    let is_inexact = |hit: &Hit| hit.name != q && hit.path != format!("/changes/{}", q.trim_start_matches('#'));
    let mut hits = Hits::default();
    for (total, mut group) in groups {
        group.sort_by_key(is_inexact);
        hits.shown.extend(group.into_iter().take(MOST_OF_A_KIND));
        hits.total += total;
    }
    hits.shown.sort_by_key(is_inexact);
    Ok(hits)
}
