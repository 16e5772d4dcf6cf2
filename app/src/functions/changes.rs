use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, ChangeAction, ChangeDetail, ChangeList, Delivery};
use serde::{Deserialize, Serialize};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, whole_number},
    crate::urls::{parse, parse_query},
    plimsoll_model::{Decision, DraftEdit, Field, Proposal, Typed, WorkloadEdit, WorkloadId},
};

#[server(prefix = "/fn", endpoint = "changes/list", input = GetUrl)]
pub async fn list_changes(search: String) -> Result<ChangeList, AppError> {
    let (services, caller) = asking()?;
    services.changes.list(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "changes/get", input = GetUrl)]
pub async fn get_change(id: u64, search: String) -> Result<ChangeDetail, AppError> {
    let (services, caller) = asking()?;
    services.changes.get(&caller, id, parse_query(&search)?.page).await
}

#[server(prefix = "/fn", endpoint = "changes/revision", input = GetUrl)]
pub async fn get_change_revision(id: u64) -> Result<i64, AppError> {
    let (services, caller) = asking()?;
    services.changes.revision(&caller, id).await
}

/// Drafts a change of the `selected` workloads, or with `all` of everything that `search` matches.
#[server(prefix = "/fn", endpoint = "changes/draft")]
pub async fn draft_change(
    search: String,
    #[server(default)] selected: BTreeMap<String, String>,
    #[server(default)] all: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    let named = |key: &String| WorkloadEdit { workload: WorkloadId::from_key(key), ..WorkloadEdit::default() };
    let proposal = Proposal {
        term: query.term,
        profile: query.profile,
        workloads: selected.values().filter(|_| !all).map(named).collect(),
        filter: all.then_some(query),
        draft: true,
        ..Proposal::default()
    };
    let id = services.resizing.propose(&caller, proposal).await?;
    Ok(Done::saying("Draft created. Nothing is written until it is approved.").then_open(format!("/changes/{id}")))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ItemFields {
    workload: String,
    delivery: Delivery,
    #[serde(default)]
    remove: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContainerFields {
    workload: String,
    container: String,
    /// In the order of `Field`, each after a letter: a key that is a number would make this a list.
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

/// `then` is `submit`, `drop-blocked` or nothing.
#[server(prefix = "/fn", endpoint = "changes/edit")]
pub async fn edit_draft(
    id: u64,
    title: String,
    wave_size: String,
    #[server(default)] items: BTreeMap<String, ItemFields>,
    #[server(default)] containers: BTreeMap<String, ContainerFields>,
    #[server(default)] then: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let values = |container_fields: &ContainerFields| {
        let typed = container_fields.settings.values().cloned().map(Typed::Text);
        (container_fields.container.clone(), Field::ALL.iter().copied().zip(typed).collect())
    };
    let workloads = items.into_values().map(|item| WorkloadEdit {
        workload: WorkloadId::from_key(&item.workload),
        values: containers
            .values()
            .filter(|container_fields| {
                container_fields.workload == item.workload && container_fields.settings.len() == Field::ALL.len()
            })
            .map(values)
            .collect(),
        delivery: Some(item.delivery),
        remove: item.remove,
    });
    let wave_size = whole_number("The wave size", &wave_size)?;
    let edits = DraftEdit {
        title: Some(title),
        workloads: workloads.collect(),
        wave_size,
        drop_blocked: then == "drop-blocked",
    };
    services.resizing.edit(&caller, id, edits).await?;
    if then == "submit" {
        services.changes.act(&caller, id, ChangeAction::Submit, Decision::default()).await?;
    }
    Ok(Done::saying(if then == "submit" { "Submitted for review." } else { "Draft saved and checked." }))
}

#[server(prefix = "/fn", endpoint = "changes/act")]
pub async fn act_on_change(
    id: u64,
    verb: ChangeAction,
    #[server(default)] comment: String,
    #[server(default)] window_start: String,
    #[server(default)] window_end: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let next = services.changes.act(&caller, id, verb, Decision { comment, window_start, window_end }).await?;
    let done = Done::saying(match verb {
        ChangeAction::Submit => "Submitted for review.",
        ChangeAction::Approve => "Approved.",
        ChangeAction::Schedule => "Window set.",
        ChangeAction::Reject => "Rejected.",
        ChangeAction::Undo => "This is the undo.",
        ChangeAction::Stop => "Stopped. What was written stays.",
        ChangeAction::Withdraw => "Withdrawn.",
        ChangeAction::Comment => "Comment added.",
    });
    Ok(if next == id { done } else { done.then_open(format!("/changes/{next}")) })
}
