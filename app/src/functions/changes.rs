use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::{GetUrl, Json};
use plimsoll_model::{
    AppError, ChangeAction, ChangeDetail, ChangeList, Delivery, ItemDetail, ItemUsage, RequestPreview, Waiting,
};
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

#[server(prefix = "/fn", endpoint = "changes/usage", input = GetUrl)]
pub async fn get_change_usage(id: u64, search: String) -> Result<Vec<ItemUsage>, AppError> {
    let (services, caller) = asking()?;
    services.resizing.usage(&caller, id, parse_query(&search)?.page).await
}

#[server(prefix = "/fn", endpoint = "changes/edits", input = GetUrl)]
pub async fn preview_requests(id: u64) -> Result<Vec<RequestPreview>, AppError> {
    let (services, caller) = asking()?;
    services.pull_requests.preview(&caller, id).await
}

#[server(prefix = "/fn", endpoint = "changes/waiting", input = GetUrl)]
pub async fn get_waiting() -> Result<Waiting, AppError> {
    let (services, caller) = asking()?;
    services.changes.waiting(&caller).await
}

#[server(prefix = "/fn", endpoint = "changes/copy")]
pub async fn copy_change(id: u64) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let draft = services.resizing.copy(&caller, id).await?;
    Ok(Done::saying(format!("This draft has the values of change {id}.")).then_open(format!("/changes/{draft}")))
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
    #[serde(default)]
    containers_only: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContainerFields {
    workload: String,
    container: String,
    /// In the order of `Field`, each after a letter: a key that is a number would make this a list.
    #[serde(default)]
    settings: BTreeMap<String, String>,
    /// What they were when the page was drawn. Only those that differ were typed, and outlast `containers_only`.
    #[serde(default)]
    shown: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DraftForm {
    title: String,
    wave_size: String,
    #[serde(default)]
    items: BTreeMap<String, ItemFields>,
    #[serde(default)]
    containers: BTreeMap<String, ContainerFields>,
}

#[cfg(feature = "ssr")]
impl DraftForm {
    fn edits(self) -> Result<DraftEdit, AppError> {
        let mut workloads = Vec::new();
        for ItemFields { workload, delivery, remove, containers_only } in self.items.into_values() {
            let mut values = BTreeMap::new();
            for fields in self.containers.values().filter(|fields| fields.workload == workload) {
                if fields.settings.len() == Field::ALL.len() {
                    let all = Field::ALL.iter().zip(&fields.settings);
                    let typed = all.filter(|(_, (key, text))| fields.shown.get(*key) != Some(text));
                    values.insert(
                        fields.container.clone(),
                        typed.map(|(&field, (_, text))| (field, Typed::Text(text.clone()))).collect(),
                    );
                }
            }
            workloads.push(WorkloadEdit {
                workload: WorkloadId::from_key(&workload),
                values,
                delivery: Some(delivery),
                containers_only: Some(containers_only),
                remove,
            });
        }
        let wave_size = whole_number("wave_size", &self.wave_size)?;
        Ok(DraftEdit { title: Some(self.title), workloads, wave_size, ..DraftEdit::default() })
    }
}

/// `then` is `submit`, `drop-blocked` or nothing.
#[server(prefix = "/fn", endpoint = "changes/edit")]
pub async fn edit_draft(
    id: u64,
    draft: DraftForm,
    version: Option<String>,
    #[server(default)] then: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let edits = DraftEdit { drop_blocked: then == "drop-blocked", version, ..draft.edits()? };
    services.resizing.edit(&caller, id, edits).await?;
    if then == "submit" {
        services.changes.act(&caller, id, ChangeAction::Submit, Decision::default()).await?;
    }
    Ok(Done::saying(if then == "submit" { "Submitted for review." } else { "Draft saved and checked." }))
}

/// The checks of what is typed, before it is saved. The inner error is what is wrong with it.
#[server(prefix = "/fn", endpoint = "changes/check", input = Json)]
pub async fn check_draft(id: u64, draft: DraftForm) -> Result<Result<Vec<ItemDetail>, AppError>, AppError> {
    let (services, caller) = asking()?;
    match async { services.resizing.preview(&caller, id, draft.edits()?).await }.await {
        Err(error @ (AppError::Invalid(_) | AppError::InvalidField { .. })) => Ok(Err(error)),
        checked => checked.map(Ok),
    }
}

/// `apply_now` stands in place of a `verb`, and takes the window off an approved change.
#[server(prefix = "/fn", endpoint = "changes/act")]
pub async fn act_on_change(
    id: u64,
    verb: Option<ChangeAction>,
    #[server(default)] apply_now: bool,
    version: Option<String>,
    #[server(default)] comment: String,
    #[server(default)] window_start: String,
    #[server(default)] window_end: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let (verb, decision) = match verb {
        Some(ChangeAction::Schedule) if window_start.is_empty() && window_end.is_empty() => {
            return Err(AppError::invalid("window_start", "Give the window a start or an end, or press Apply now."));
        }
        Some(verb) => (verb, Decision { comment, window_start, window_end, version }),
        None if apply_now => (ChangeAction::Schedule, Decision { comment, version, ..Decision::default() }),
        None => return Err(AppError::Invalid("No button was pressed.".into())),
    };
    let next = services.changes.act(&caller, id, verb, decision).await?;
    let done = Done::saying(match verb {
        ChangeAction::Submit => "Submitted for review.",
        ChangeAction::Approve => "Approved.",
        ChangeAction::Schedule if apply_now => "It is applied now.",
        ChangeAction::Schedule => "Window set.",
        ChangeAction::Reject => "Rejected.",
        ChangeAction::Undo => "This is the undo.",
        ChangeAction::Stop => "Stopped. What was written stays.",
        ChangeAction::Withdraw => "Withdrawn.",
        ChangeAction::Comment => "Comment added.",
    });
    Ok(if next == id { done } else { done.then_open(format!("/changes/{next}")) })
}
