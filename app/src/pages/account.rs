use leptos::prelude::*;
use plimsoll_model::{AuthMode, Fact, Grant, Role, Token, Viewer};

use crate::functions::{ChangePassword, RevokeToken, list_namespace_names, list_tokens};
use crate::kit::*;
use crate::live::{Live, stored_data};
use crate::urls::href;

#[component]
pub fn AccountPage() -> impl IntoView {
    let tokens = stored_data(|_| list_tokens());
    let form = |namespaces: Vec<String>| {
        let option = |name: String| view! { <option value=name.clone()>{name.clone()}</option> };
        view! {
            <form class="fields" method="post" action=href("/account/tokens")>
                {text_field("Name", "name", String::new())}
                {choice("Role", "grant", Role::ALL.iter().map(|role| (role.key(), role.label())), "viewer")}
                <label class="field">
                    <span>"In"</span>
                    <select name="namespace">
                        <option value="">"All your namespaces"</option>
                        {namespaces.into_iter().map(option).collect_view()}
                    </select>
                </label>
                <label class="field">
                    <span>"Days until it expires"</span>
                    <input type="number" name="days" value="90" min="1" max="366" required />
                </label>
                <button class="button primary">"Create token"</button>
            </form>
        }
    };
    let form = loaded(stored_data(|_| list_namespace_names()), form);
    view! {
        <PageHeader title="Account" subtitle="Your roles, password and API tokens." />
        {loaded(expect_context::<Live>().viewer, profile)}
        <Card title="API tokens">
            <div class="card-body">
                <p class="muted">"Send one as Authorization: Bearer to /api/v1. It never does more than you may."</p>
                {form}
            </div>
            {loaded(tokens, table)}
        </Card>
    }
}

fn profile(Viewer { caller, auth, .. }: Viewer) -> AnyView {
    let roles = if caller.grants.is_empty() { "None".into() } else { Grant::write_list(&caller.grants) };
    let facts = [("Name", caller.name), ("Signed in by", auth.label().into()), ("Roles", roles)];
    let facts = fact_list(facts.map(|(name, value)| Fact { name: name.into(), value }).into());
    let password = (auth == AuthMode::Local).then(|| {
        let form = server_form::<ChangePassword>(view! {
            <div class="fields">
                {password_field("Current password", "current", "current-password")}
                {password_field("New password", "new", "new-password")}
                <button class="button">"Change password"</button>
            </div>
        });
        view! {
            <Card title="Password">
                <div class="card-body">{form}</div>
            </Card>
        }
    });
    view! {
        <div class="columns">
            <Card title="You">
                <div class="card-body">{facts}</div>
            </Card>
            {password}
        </div>
    }
    .into_any()
}

fn table(tokens: Vec<Token>) -> Option<AnyView> {
    let row = |token: Token| {
        let revoke = confirmed_form::<RevokeToken>(
            "Revoke",
            &token.name,
            ("id", token.id),
            "Whatever uses this token is refused from now on.",
        );
        view! {
            <tr>
                <th scope="row" class="wrapping">
                    {token.name}
                    <small>{token.owner}</small>
                </th>
                <td class="quantity">{token.grant.to_string()}</td>
                <td class="time">{local_times(token.expires_at)}</td>
                <td>
                    <div class="actions end">{revoke}</div>
                </td>
            </tr>
        }
    };
    let head = headings(&["Token", "Role", "Expires", "#Actions"]);
    (!tokens.is_empty()).then(|| {
        view! {
            <Table label="API tokens" head>
                {tokens.into_iter().map(row).collect_view()}
            </Table>
        }
        .into_any()
    })
}
