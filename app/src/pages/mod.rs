mod diagnostics;
mod namespaces;
mod overview;
mod settings;
mod workload;
mod workloads;

pub use diagnostics::DiagnosticsPage;
use leptos::prelude::*;
pub use namespaces::NamespacesPage;
pub use overview::OverviewPage;
pub use settings::SettingsPage;
pub use workload::WorkloadPage;
pub use workloads::WorkloadsPage;

use crate::AppError;
use crate::kit::{PageHeader, empty_state, error_state};

#[component]
pub fn NotFound() -> impl IntoView {
    view! {
        <PageHeader title="Page not found" subtitle="" />
        {error_state(AppError::NotFound("There is no page at this address.".into()))}
    }
}

fn no_workloads() -> AnyView {
    empty_state(
        "No workloads",
        "Nothing runs in the namespaces that Plimsoll watches. Diagnostics shows what it can see.",
    )
}
