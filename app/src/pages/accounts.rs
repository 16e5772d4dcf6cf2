//! The accounts on the settings page. With `?account=NAME` the form edits that one, and otherwise adds one.

use leptos::prelude::*;
use plimsoll_model::{Account, AppResult, AuthMode, Grant, Role};
use serde::{Deserialize, Serialize};

use crate::functions::{DeleteAccount, SaveAccount, list_accounts, list_namespace_names};
use crate::kit::*;
use crate::urls::{href, parameter, shown_cluster, with_parameter};

#[derive(Clone, Serialize, Deserialize)]
pub struct Accounts {
    all: Vec<Account>,
    edited: Option<Account>,
    namespaces: Vec<String>,
}

impl Accounts {
    pub async fn load(search: &str) -> AppResult<Self> {
        let all = list_accounts().await?;
        let name = parameter(search, "account");
        let edited = all.iter().find(|account| account.name == name).cloned();
        Ok(Self { all, edited, namespaces: list_namespace_names().await? })
    }
}

pub fn card(Accounts { all, edited, namespaces }: Accounts, auth: AuthMode) -> AnyView {
    let is_local = auth == AuthMode::Local;
    let row = move |account: Account| {
        let loss = "Its sessions end, and its API tokens are revoked. What it did stays in the audit log.";
        let delete = confirmed_form::<DeleteAccount>("Delete", &account.name, ("name", account.name.clone()), loss);
        let edit = is_local.then(|| {
            let target = href(&with_parameter("/settings", "account", &account.name));
            view! {
                <a class="button" href=target data-noscroll="true" aria-label=format!("Edit {}", account.name)>
                    "Edit"
                </a>
            }
        });
        view! {
            <tr>
                <th scope="row">{account.name}</th>
                <td class="quantity">{Grant::write_list(&account.grants)}</td>
                <td class="time">{local_times(account.created_at)}</td>
                <td>
                    <div class="actions end">{edit} {delete}</div>
                </td>
            </tr>
        }
    };
    let top = match is_local {
        true => form(edited, &namespaces),
        false => {
            view! { <p class="muted">"These people have signed in. Their roles come from --group-role."</p> }.into_any()
        }
    };
    view! {
        <Card title="Accounts">
            <div class="card-body">{top}</div>
            <Table label="Accounts" head=headings(&["Name", "Roles", "Since", "#Actions"])>
                {all.into_iter().map(row).collect_view()}
            </Table>
        </Card>
    }
    .into_any()
}

fn form(edited: Option<Account>, namespaces: &[String]) -> AnyView {
    let Some(account) = edited else {
        return server_form::<SaveAccount>(view! {
            <div class="fields">
                {text_field("Name", "name", String::new())} {password_field("Password", "password", "new-password")}
            </div>
            {grant_fields(
                0,
                Some(
                    &Grant {
                        clusters: Vec::from_iter(shown_cluster()),
                        ..Grant::in_namespaces(Role::Viewer, Vec::new())
                    },
                ),
                namespaces,
            )}
            <div class="fields">
                <button class="button primary">"Add account"</button>
                <span class="tick muted">"Edit it afterwards to give it a second role."</span>
            </div>
        });
    };
    let lines = account.grants.iter().map(Some).chain([None]).enumerate();
    let fields = view! {
        <h3>{format!("Edit {}", account.name)}</h3>
        {hidden("name", account.name.clone())}
        {version_field(&account)}
        {lines.map(|(index, grant)| grant_fields(index, grant, namespaces)).collect_view()}
        <div class="fields">
            {optional_field("New password, which signs it out", "password", "password", String::new())}
            <button class="button primary">"Save account"</button>
            <a class="button" href=href("/settings") data-noscroll="true">
                "Close"
            </a>
        </div>
    };
    form_about::<SaveAccount>(&account.name, fields)
}

fn grant_fields(index: usize, grant: Option<&Grant>, namespaces: &[String]) -> AnyView {
    let line = format!("role{index}");
    let roles = [("", "No role")].into_iter().chain(Role::ALL.iter().map(|role| (role.key(), role.label())));
    let label = if grant.is_some() { "Role" } else { "Another role" };
    let role = choice(label, format!("grants[{line}][role]"), roles, grant.map_or("", |grant| grant.role.key()));
    let chosen = grant.into_iter().flat_map(|grant| &grant.namespaces).filter(|pattern| !pattern.contains('='));
    let chosen = &chosen.cloned().collect::<Vec<_>>();
    let teams = grant.into_iter().flat_map(Grant::teams).collect::<Vec<_>>().join(", ");
    let teams = optional_field("In these teams' namespaces", format!("grants[{line}][teams]"), "text", teams);
    let picker = namespace_picker(|part| format!("grants[{line}][namespaces][{part}]"), namespaces, chosen);
    let name = format!("grants[{line}][clusters]");
    let named = grant.map(|grant| grant.clusters.join(", ")).unwrap_or_default();
    let clusters = match shown_cluster() {
        Some(_) => optional_field("Clusters (* for all, none for the default)", name, "text", named),
        None => hidden(name, named),
    };
    view! {
        <div class="fields grant" data-subject=line>
            {role}
            {clusters}
            {teams}
            {picker}
        </div>
    }
    .into_any()
}
