use leptos::prelude::*;
use plimsoll_model::{Account, AuthMode, Grant, PriceOrigin, Prices, Role, Viewer};

use crate::functions::{DeleteAccount, SaveAccount, SavePolicy, SavePrices, get_prices, get_viewer, list_accounts};
use crate::kit::*;
use crate::live::stored_data;

#[component]
pub fn SettingsPage() -> impl IntoView {
    let settings = stored_data(|_| async {
        let viewer = get_viewer().await?;
        let has_accounts = viewer.auth != AuthMode::None && viewer.caller.can_everywhere(Role::Admin);
        let accounts = if has_accounts { Some(list_accounts().await?) } else { None };
        Ok((viewer, get_prices().await?, accounts))
    });
    view! {
        <PageHeader
            title="Settings"
            subtitle="They apply to everyone who uses this dashboard. Only an admin changes them."
        />
        {loaded(settings, |(viewer, prices, accounts): (Viewer, Prices, Option<Vec<Account>>)| {
            let is_locked = !viewer.caller.can_everywhere(Role::Admin);
            (
                prices_card(prices, is_locked), policy_card(&viewer, is_locked), accounts.map(
                    |all| accounts_card(all, viewer.auth)
                )
            )
        })}
    }
}

fn prices_card(prices: Prices, is_locked: bool) -> AnyView {
    let origin = prices.origin;
    let note = match origin {
        PriceOrigin::Example => "These are examples, near what on-demand cloud machines cost. Enter your own.",
        PriceOrigin::Saved => "Savings are valued at these prices, with 730 hours to a month.",
        PriceOrigin::Flags => "These were set at start-up, with --cpu-price and --memory-price, and are changed there.",
    };
    let form = server_form::<SavePrices>(view! {
        <fieldset class="fields" disabled={is_locked || origin == PriceOrigin::Flags}>
            {text_field("One core for an hour", "core_hour", prices.core_hour.to_string())}
            {text_field("One GiB for an hour", "gib_hour", prices.gib_hour.to_string())}
            {text_field("Currency", "currency", prices.currency)}
            <button class="button primary">"Save prices"</button>
        </fieldset>
    });
    view! { <Card title="Prices"><div class="card-body"><p class="muted">{note}</p> {form}</div></Card> }.into_any()
}

fn policy_card(viewer: &Viewer, is_locked: bool) -> AnyView {
    let approval = match viewer.auth {
        AuthMode::None => {
            view! { <span class="tick muted">"With no sign-in, a change needs no second person."</span> }.into_any()
        }
        _ => checkbox("Authors may approve their own changes", "self_approval", viewer.policy.self_approval),
    };
    let form = server_form::<SavePolicy>(view! {
        <fieldset class="fields" disabled=is_locked>
            {approval}
            {checkbox("Reports may open without an account", "public_reports", viewer.policy.public_reports)}
            <button class="button primary">"Save policy"</button>
        </fieldset>
    });
    view! { <Card title="Policy"><div class="card-body">{form}</div></Card> }.into_any()
}

fn accounts_card(accounts: Vec<Account>, auth: AuthMode) -> AnyView {
    let note = match auth {
        AuthMode::Local => {
            "Roles are viewer, proposer, approver and admin, everywhere or in some namespaces: viewer; \
            approver:shop,team-*. \
             Saving an existing name replaces its roles, and its password if you give one."
        }
        _ => {
            "These people have signed in. Their roles come from --group-role. Deleting one ends their sessions and \
             tokens."
        }
    };
    let form = (auth == AuthMode::Local).then(|| {
        server_form::<SaveAccount>(view! {
            <div class="fields">
                {text_field("Name", "name", String::new())}
                <div class="wide">{text_field("Roles", "grants", String::new())}</div>
                {optional_field("Password", "password", "password", String::new())}
                <button class="button primary">"Save account"</button>
            </div>
        })
    });
    let row = |account: Account| {
        let delete = button_form::<DeleteAccount>("Delete", &account.name, "name", account.name.clone());
        view! {
            <tr>
                <th scope="row">{account.name}</th>
                <td class="quantity">{Grant::write_list(&account.grants)}</td>
                <td class="time">{account.created_at.to_string()}</td>
                <td><div class="actions end">{delete}</div></td>
            </tr>
        }
    };
    view! {
        <Card title="Accounts">
            <div class="card-body"><p class="muted">{note}</p> {form}</div>
            <Table label="Accounts" head=headings(&["Name", "Roles", "Since", "#Actions"])>
                {accounts.into_iter().map(row).collect_view()}
            </Table>
        </Card>
    }
    .into_any()
}
