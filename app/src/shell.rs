//! The document around every page.

use http::HeaderValue;
use http::header::CONTENT_SECURITY_POLICY;
use leptos::prelude::*;
use leptos_meta::MetaTags;

use crate::layout::App;

#[derive(Clone)]
pub struct Site {
    pub base: String,
    /// Empty where the install has only one.
    pub cluster: String,
    /// The URL of the embedded files, without a final slash.
    pub assets: String,
    pub has_wasm: bool,
}

pub fn document(site: Site) -> impl IntoView {
    let Site { base, cluster, assets, has_wasm } = site;
    let nonce = use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default();
    let policy = format!(
        "default-src 'none'; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    let policy = HeaderValue::from_str(&policy).expect("a nonce is base64");
    expect_context::<leptos_axum::ResponseOptions>().insert_header(CONTENT_SECURITY_POLICY, policy);
    let base_attribute = base.clone();
    let cluster_attribute = cluster.clone();
    let start = format!("import init, {{ hydrate }} from '{assets}/app.js'; await init(); hydrate();");

    view! {
        <!DOCTYPE html>
        <html lang="en" data-base=base_attribute data-cluster=cluster_attribute>
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <link rel="icon" href=format!("{assets}/mark.svg") />
                <link rel="stylesheet" href=format!("{assets}/plimsoll.css") />
                <script src=format!("{assets}/controls.js")></script>
                <script src=format!("{assets}/forms.js")></script>
                <script type="module" src=format!("{assets}/times.js")></script>
                <script type="module" src=format!("{assets}/search.js")></script>
                <script type="module" src=format!("{assets}/scrolling.js")></script>
                <script type="module" src=format!("{assets}/tables.js")></script>
                <script defer src=format!("{assets}/echarts.js")></script>
                <script type="module" src=format!("{assets}/chart.js")></script>
                {has_wasm
                    .then(|| view! { <script type="module" nonce=nonce inner_html=start></script> })}
                <MetaTags />
            </head>
            <body>
                <App base cluster />
            </body>
        </html>
    }
}
