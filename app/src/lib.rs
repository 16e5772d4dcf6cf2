//! Pages, components and server functions. The server renders them and the browser hydrates them.
#![recursion_limit = "256"]

#[cfg(feature = "ssr")]
pub mod door;
mod forms;
mod functions;
mod kit;
mod layout;
mod live;
mod menu;
mod pages;
#[cfg(feature = "ssr")]
pub mod report;
#[cfg(feature = "ssr")]
pub mod shell;
pub mod urls;

#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    use leptos::prelude::*;

    console_error_panic_hook::set_once();
    let root = document().document_element().expect("a page has a root element");
    let base = root.get_attribute("data-base").unwrap_or_default();
    leptos::server_fn::client::set_server_url(base.clone().leak());
    let cluster = root.get_attribute("data-cluster").unwrap_or_default();
    leptos::mount::hydrate_body(move || view! { <layout::App base cluster /> });
    _ = root.set_attribute("data-hydrated", "true");
}
