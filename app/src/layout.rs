//! The frame around every page, and the routes.

use leptos::prelude::*;
use leptos_meta::{Title, provide_meta_context};
use leptos_router::components::{FlatRoutes, Route, Router};
use leptos_router::hooks::use_location;
use leptos_router::path;
use plimsoll_model::{AppResult, AuthMode, DataOrigin, Status, Viewer, WorkloadQuery, format};

use crate::kit::{Icon, icon};
use crate::live::Live;
use crate::pages;
use crate::urls::{BasePath, href, link, use_query};

const SECTIONS: [(&str, &str, Icon); 15] = [
    ("/", "Overview", Icon::Gauge),
    ("/workloads", "Workloads", Icon::Boxes),
    ("/idle", "Idle", Icon::Clock),
    ("/namespaces", "Namespaces", Icon::Layers),
    ("/nodes", "Nodes", Icon::Rack),
    ("/buffers", "Buffers", Icon::Tray),
    ("/scalers", "Scalers", Icon::Steps),
    ("/gpus", "GPUs", Icon::Chip),
    ("/experiments", "Experiments", Icon::Flask),
    ("/changes", "Changes", Icon::Diff),
    ("/notifications", "Notifications", Icon::Alert),
    ("/reports", "Reports", Icon::Page),
    ("/audit", "Audit log", Icon::List),
    ("/diagnostics", "Diagnostics", Icon::Pulse),
    ("/settings", "Settings", Icon::Sliders),
];

#[component]
pub fn App(base: String) -> impl IntoView {
    provide_meta_context();
    provide_context(BasePath(base.clone()));
    let live = Live::provide();
    view! {
        <Title formatter=|page| format!("{page} · Plimsoll") />
        <Router base>
            <a class="skip" href="#main" rel="external">"Skip to content"</a>
            <Sidebar />
            <main id="main" tabindex="-1">
                <Transition>{move || Suspend::new(async move { banners(live.status.await) })}</Transition>
                <FlatRoutes fallback=pages::NotFound>
                    <Route path=path!("") view=pages::OverviewPage />
                    <Route path=path!("/workloads") view=pages::WorkloadsPage />
                    <Route path=path!("/workloads/:namespace/:kind/:name") view=pages::WorkloadPage />
                    <Route path=path!("/workloads/:namespace/:kind/:name/backtest") view=pages::BacktestPage />
                    <Route path=path!("/namespaces") view=pages::NamespacesPage />
                    <Route path=path!("/namespaces/:name") view=pages::NamespacePage />
                    <Route path=path!("/nodes") view=pages::NodesPage />
                    <Route path=path!("/nodes/plan") view=pages::PlanPage />
                    <Route path=path!("/nodes/what-if") view=pages::WhatIfPage />
                    <Route path=path!("/nodes/autoscalers") view=pages::AutoscalersPage />
                    <Route path=path!("/nodes/prices") view=pages::CataloguePage />
                    <Route path=path!("/nodes/named/:name") view=pages::NodePage />
                    <Route path=path!("/buffers") view=pages::BuffersPage />
                    <Route path=path!("/buffers/edit") view=pages::BufferFormPage />
                    <Route path=path!("/buffers/named/:namespace/:name") view=pages::BufferPage />
                    <Route path=path!("/scalers") view=pages::ScalersPage />
                    <Route path=path!("/idle") view=pages::IdlePage />
                    <Route path=path!("/notifications") view=pages::NotificationsPage />
                    <Route path=path!("/gpus") view=pages::GpusPage />
                    <Route path=path!("/gpus/plan") view=pages::GpuPlanPage />
                    <Route path=path!("/gpus/named/:namespace/:kind/:name") view=pages::GpuWorkloadPage />
                    <Route path=path!("/experiments") view=pages::ExperimentsPage />
                    <Route path=path!("/experiments/new") view=pages::NewExperimentPage />
                    <Route path=path!("/experiments/bulk") view=pages::BulkPage />
                    <Route path=path!("/experiments/jobs/:id") view=pages::JobPage />
                    <Route path=path!("/experiments/named/:name") view=pages::ExperimentPage />
                    <Route path=path!("/changes") view=pages::ChangesPage />
                    <Route path=path!("/changes/:id") view=pages::ChangePage />
                    <Route path=path!("/reports") view=pages::ReportsPage />
                    <Route path=path!("/audit") view=pages::AuditPage />
                    <Route path=path!("/account") view=pages::AccountPage />
                    <Route path=path!("/diagnostics") view=pages::DiagnosticsPage />
                    <Route path=path!("/settings") view=pages::SettingsPage />
                </FlatRoutes>
                <div class="flash" role="status">{move || live.flash.get().map(|text| view! { <p>{text}</p> })}</div>
            </main>
        </Router>
    }
}

#[component]
fn Sidebar() -> impl IntoView {
    let pathname = use_location().pathname;
    let query = use_query();
    let live = expect_context::<Live>();
    let section = |(path, label, symbol): (&'static str, &'static str, Icon)| {
        let text = href(path);
        let is_current = move || match path {
            "/" => pathname.get().trim_end_matches('/') == text.trim_end_matches('/'),
            _ => pathname.get().starts_with(&text),
        };
        view! {
            <a
                href=move || link(path, &WorkloadQuery::on(query.get().basis()))
                aria-current=move || is_current().then_some("page")
            >
                {icon(symbol)}
                {label}
            </a>
        }
    };
    view! {
        <header class="sidebar">
            <a class="brand" href=href("/")>{icon(Icon::Mark)} "Plimsoll"</a>
            <nav aria-label="Sections">{SECTIONS.map(section).collect_view()}</nav>
            <div class="sidebar-foot">
                <Transition>{move || Suspend::new(async move { live.status.await.ok().map(source) })}</Transition>
                <Transition>{move || Suspend::new(async move { live.viewer.await.ok().map(person) })}</Transition>
                <button type="button" data-action="switch-theme">{icon(Icon::Contrast)} "Light / dark"</button>
            </div>
        </header>
    }
}

fn source(status: Status) -> impl IntoView {
    let age = match (status.origin, status.usage_until) {
        (DataOrigin::Live, Some(until)) => format!("Usage up to {} ago", format::duration(status.now - until)),
        (DataOrigin::Live, None) => "No usage collected yet".to_owned(),
        _ => status.now_text,
    };
    view! {
        <div class="source">
            <span>{format!("{} cluster", status.origin.label())}</span>
            <strong>{status.cluster}</strong>
            <span>{age}</span>
        </div>
    }
}

fn person(Viewer { caller, auth, read_only, .. }: Viewer) -> impl IntoView {
    let sign_out = matches!(auth, AuthMode::Local | AuthMode::Oidc).then(|| {
        view! { <form method="post" action=href("/sign-out")><button>{icon(Icon::Leave)} "Sign out"</button></form> }
    });
    view! {
        {read_only.then(|| view! { <span class="source">"Read-only: nothing is written"</span> })}
        {
            (auth != AuthMode::None).then(
                || view! { <a href=href("/account")>{icon(Icon::Person)} <span class="name">{caller.name}</span></a> }
            )
        }
        {sign_out}
    }
}

fn banners(status: AppResult<Status>) -> AnyView {
    let status = match status {
        Ok(status) => status,
        Err(error) => return view! { <p class="banner critical" role="alert">{error.to_string()}</p> }.into_any(),
    };
    let origin = match status.origin {
        DataOrigin::Live => None,
        DataOrigin::Demo => {
            Some(("Demo.", "This cluster and its usage are generated; the engine is the real one.".to_owned()))
        }
        DataOrigin::Snapshot => {
            Some(("Snapshot.", format!("This is {} as it was on {}.", status.cluster, status.now_text)))
        }
    };
    view! {
        {origin.map(|(title, text)| view! { <p class="banner info"><strong>{title}</strong> <span>{text}</span></p> })}
        {status.problem.map(|problem| view! {
            <p class="banner warning" role="alert">
                <span>{problem}</span>
                <a href=href("/diagnostics")>"Open Diagnostics"</a>
            </p>
        })}
        {status.collecting.map(|share| view! {
            <p class="banner info">
                <strong>"Reading history."</strong>
                <progress aria-label="History read" max="1" value=share.to_string()></progress>
                <span>
                    {
                        format!(
                            "{} done. A namespace gets its numbers once its window is read whole.",
                            format::percent(share)
                        )
                    }
                </span>
            </p>
        })}
    }
    .into_any()
}
