//! The inputs of forms. `public/forms.js` keeps what is typed into them, and puts a refusal beside the one at fault.

use leptos::prelude::*;
use plimsoll_model::{Moment, version_of};

pub fn hidden(name: impl Into<String>, value: impl Into<String>) -> AnyView {
    view! { <input type="hidden" name=name.into() value=value.into() /> }.into_any()
}

pub fn text_field(label: &'static str, name: &'static str, value: String) -> AnyView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input name=name value=value required autocomplete="off" />
        </label>
    }
    .into_any()
}

/// A field that may be left empty.
pub fn optional_field(label: &'static str, name: impl Into<String>, kind: &'static str, value: String) -> AnyView {
    let completion = if kind == "password" { "new-password" } else { "off" };
    view! {
        <label class="field">
            <span>{label}</span>
            <input type=kind name=name.into() value=value autocomplete=completion />
        </label>
    }
    .into_any()
}

pub fn team_field(team: String) -> AnyView {
    optional_field("Team", "team", "text", team)
}

/// `purpose` is `current-password` or `new-password`.
pub fn password_field(label: &'static str, name: &'static str, purpose: &'static str) -> AnyView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input type="password" name=name required autocomplete=purpose />
        </label>
    }
    .into_any()
}

pub fn checkbox(label: &'static str, name: impl Into<String>, checked: bool) -> AnyView {
    view! {
        <label class="tick">
            <input type="checkbox" name=name.into() value="true" checked=checked />
            {label}
        </label>
    }
    .into_any()
}

/// `choices` are values with their labels.
pub fn choice<'a>(
    label: &'static str,
    name: impl Into<String>,
    choices: impl Iterator<Item = (&'a str, &'a str)>,
    chosen: &str,
) -> AnyView {
    let options = choices
        .map(|(value, text)| {
            view! {
                <option value=value.to_owned() selected={value == chosen}>
                    {text.to_owned()}
                </option>
            }
        })
        .collect_view();
    view! {
        <label class="field">
            <span>{label}</span>
            <select name=name.into()>{options}</select>
        </label>
    }
    .into_any()
}

/// Says which state of `shown` the form was made from.
pub fn version_field(shown: &impl std::fmt::Debug) -> AnyView {
    hidden("version", version_of(shown))
}

/// A time in the reader's zone, or in UTC without JavaScript.
pub fn time_field(label: &'static str, name: &'static str, value: Option<&Moment>) -> AnyView {
    let utc = value.and_then(|moment| moment.0.get(..16)).unwrap_or_default().to_owned();
    view! {
        <label class="field">
            <span>{label} " (" <span class="zone"></span> ")"</span>
            <input type="datetime-local" name=name value=utc />
        </label>
    }
    .into_any()
}

/// Ticks a row for the form with the id `form`. The tick follows `value`, wherever the row moves.
pub fn row_tick(form: &'static str, index: usize, value: String, label: String) -> AnyView {
    let name = format!("selected[row{index}]");
    let field = value.clone();
    view! { <input type="checkbox" form=form name=name value=value data-field=field aria-label=label /> }.into_any()
}

/// Ticks for `known` namespaces and a field for prefixes. `name` gives each input's name.
pub fn namespace_picker(name: impl Fn(&str) -> String, known: &[String], chosen: &[String]) -> AnyView {
    let (prefixes, names): (Vec<_>, Vec<_>) = chosen.iter().cloned().partition(|name| name.ends_with('*'));
    let is_everything = prefixes.iter().any(|prefix| prefix == "*");
    let prefixes: Vec<_> = prefixes.into_iter().filter(|prefix| prefix != "*").collect();
    // One that was granted stays on offer after its namespace has gone.
    let offered: std::collections::BTreeSet<_> = known.iter().chain(&names).collect();
    let tick = |namespace: &String| {
        let input_name = name(&format!("named][in-{namespace}"));
        let is_chosen = names.contains(namespace);
        view! {
            <label class="tick">
                <input type="checkbox" name=input_name value=namespace.clone() checked=is_chosen />
                {namespace.clone()}
            </label>
        }
    };
    view! {
        <fieldset class="picker" data-field="namespaces" tabindex="-1">
            <legend>"Namespaces"</legend>
            {checkbox("All namespaces", name("all"), is_everything)}
            <div class="choices">{offered.into_iter().map(tick).collect_view()}</div>
            {optional_field("Also by prefix, such as team-*", name("prefixes"), "text", prefixes.join(", "))}
        </fieldset>
    }
    .into_any()
}
