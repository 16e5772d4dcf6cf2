//! The one case in which a report is rendered again: it shows a change with secrets in it.

use anyhow::Result;
use plimsoll_changes::manifest::conceal_detail;
use plimsoll_model::{ChangeDetail, Fact, Report, ReportContent};
use plimsoll_store::{Batch, Store};

use super::Files;

/// Of the reports that mention `kind`. Returns whether any changed.
pub async fn redact_stored(store: &Store, kind: &str) -> Result<bool> {
    let mut has_changed = false;
    for (store, id) in store.find_everywhere::<Files>(kind).await? {
        let Some(files) = store.get_or_rebuild::<Files>(&id).await? else { continue };
        let Ok(mut detail) = serde_json::from_str::<ChangeDetail>(&files.json) else { continue };
        let had_secrets = conceal_detail(&mut detail);
        let Some(report) = store.get_or_rebuild::<Report>(&id).await?.filter(|_| had_secrets) else { continue };
        let facts = vec![Fact { name: "Cluster".into(), value: store.cluster().into() }];
        let files = Files {
            json: serde_json::to_string_pretty(&detail)?,
            css: plimsoll_assets::text("plimsoll.css"),
            body: plimsoll_app::report::render(&report, facts, ReportContent::Change(Box::new(detail))),
            ..files
        };
        store.commit(Batch::default().put(&files)).await?;
        has_changed = true;
    }
    Ok(has_changed)
}
