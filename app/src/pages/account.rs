use leptos::prelude::*;
use plimsoll_model::{AuthMode, Fact, Grant, Token, Viewer};

use crate::functions::{ChangePassword, RevokeToken, list_tokens};
use crate::kit::*;
use crate::live::{Live, stored_data};
use crate::urls::href;

#[component]
pub fn AccountPage() -> impl IntoView {
    let tokens = stored_data(|_| list_tokens());
    let form = view! {
        <form class="fields" method="post" action=href("/account/tokens")>
            {text_field("Name", "name", String::new())}
            {text_field("Role, such as proposer:shop", "grant", "viewer".into())}
            {text_field("Days until it expires", "days", "90".into())}
            <button class="button primary">"Create token"</button>
        </form>
    };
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
        view! { <Card title="Password"><div class="card-body">{form}</div></Card> }
    });
    view! { <div class="columns"><Card title="You"><div class="card-body">{facts}</div></Card> {password}</div> }
        .into_any()
}

fn table(tokens: Vec<Token>) -> Option<AnyView> {
    let row = |token: Token| {
        let revoke = button_form::<RevokeToken>("Revoke", &token.name, "id", token.id);
        view! {
            <tr>
                <th scope="row" class="wrapping">{token.name} <small>{token.owner}</small></th>
                <td class="quantity">{token.grant.to_string()}</td>
                <td class="time">{token.expires_at.to_string()}</td>
                <td><div class="actions end">{revoke}</div></td>
            </tr>
        }
    };
    let head = headings(&["Token", "Role", "Expires", "#Actions"]);
    (!tokens.is_empty()).then(|| {
        view! { <Table label="API tokens" head>{tokens.into_iter().map(row).collect_view()}</Table> }.into_any()
    })
}
