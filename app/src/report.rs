//! A report: the pages' own pieces, rendered once, with no link into the dashboard.

use leptos::prelude::*;
use plimsoll_model::{Fact, Report, ReportContent, ReportTable};

use crate::kit::*;
use crate::pages::{change, namespaces, overview, workload, workloads};
use crate::urls::Unlinked;

/// The part of the page that is stored.
pub fn render(report: &Report, mut facts: Vec<Fact>, content: ReportContent) -> String {
    Owner::new().with(|| {
        provide_context(Unlinked);
        facts.push(Fact { name: "Made".into(), value: format!("{} by {}", report.created_at, report.author) });
        let sections = match content {
            ReportContent::Workloads { basis, overview, namespaces, rows } => {
                let prices = overview.prices.clone();
                let by_namespace = namespaces::table(namespaces, Default::default(), basis, prices.clone());
                let listed = (!rows.is_empty()).then(|| {
                    view! { <Card title="Workloads">{workloads::frozen_table(rows, basis, prices)}</Card> }
                });
                (overview::body(*overview, basis), view! { <Card title="Namespaces">{by_namespace}</Card> }, listed)
                    .into_any()
            }
            ReportContent::Workload { basis, detail } => workload::body(*detail, basis),
            ReportContent::Change(detail) => change::frozen(*detail),
            // The longest table is the first, and the summaries belong above it.
            ReportContent::Tables(tables) => tables.into_iter().rev().map(table).collect_view().into_any(),
        };
        view! {
            <header class="report-head">
                <p class="wordmark">{icon(Icon::Mark)} "Plimsoll report"</p>
                <h1>{report.title.clone()}</h1>
                {fact_list(facts)}
            </header>
            {sections}
        }
        .to_html()
    })
}

fn table(ReportTable { title, headings, rows }: ReportTable) -> AnyView {
    let rows = text_table("Rows", &headings, rows).unwrap_or_else(|| empty_state("None", ""));
    view! { <Card title>{rows}</Card> }.into_any()
}

pub struct Embedded<'a> {
    pub css: &'a str,
    pub body: &'a str,
    pub scripts: [&'a str; 2],
    pub nonce: &'a str,
    /// The report's own path, for download links. A downloaded file has none.
    pub downloads: Option<String>,
}

/// One file that needs no other.
pub fn document(title: &str, Embedded { css, body, scripts: [echarts, chart], nonce, downloads }: Embedded) -> String {
    let links = downloads.map(|path| {
        let link = |kind: &str| {
            view! {
                <a class="button" href=format!("{path}/report.{}", kind.to_lowercase())>
                    {icon(Icon::Download)}
                    {kind.to_owned()}
                </a>
            }
        };
        view! {
            <nav class="actions downloads" aria-label="Downloads">
                {["HTML", "CSV", "JSON"].map(link).collect_view()}
            </nav>
        }
    });
    let has_charts = body.contains("<plimsoll-chart");
    let script = |kind: &'static str, code: &str| {
        has_charts.then(|| view! { <script type=kind nonce=nonce.to_owned() inner_html=code.to_owned()></script> })
    };
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                // As a child, the text would get the marker that hydration looks for.
                <title inner_html=html_escape::encode_text(title).into_owned()></title>
                <link rel="icon" href="data:," />
                <style nonce=nonce.to_owned() inner_html=css.to_owned()></style>
            </head>
            <body class="report">
                {links} <main inner_html=body.to_owned()></main> {script("text/javascript", echarts)}
                {script("module", chart)}
            </body>
        </html>
    }
    .to_html()
}
