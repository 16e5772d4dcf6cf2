mod automation;
mod bulk;
mod detail;
mod settings;

pub use bulk::{BulkPage, JobPage};
pub use detail::ExperimentPage;
use leptos::prelude::*;
use plimsoll_model::{ExperimentList, ExperimentQuery, ExperimentRow, Mode, Standing, UsageSource};
pub use settings::NewExperimentPage;

use crate::functions::{get_automation, list_experiments};
use crate::kit::*;
use crate::live::{page_data, stored_data};
use crate::urls::{experiment_path, page_link, use_parsed};

#[component]
pub fn ExperimentsPage() -> impl IntoView {
    let query = use_parsed::<ExperimentQuery>();
    let overall = stored_data(|_| get_automation());
    let filters = move || {
        let ExperimentQuery { q, show, team, .. } = query.get();
        let shows = [("", "All"), ("attention", "Held or blocked")]
            .into_iter()
            .chain(Mode::ALL.iter().map(|mode| (mode.key(), mode.label())));
        (optional_field("Search", "q", "search", q), choice("Show", "show", shows, &show), team_field(team))
    };
    view! {
        <PageHeader title="Experiments" subtitle="Watch a workload, or let VPA resize it by Plimsoll's advice.">
            <ShareLink />
            <a class="button" href=page_link("/experiments/bulk")>
                "Enrol in bulk"
            </a>
            <a class="button primary" href=page_link("/experiments/new")>
                "New experiment"
            </a>
        </PageHeader>
        {loaded(overall, |(overall, _)| automation::banners(&overall))}
        <section class="card" aria-label="Experiments">
            <div class="toolbar">{filter_form("/experiments", filters)}</div>
            {loaded(page_data(list_experiments), table)}
        </section>
        {loaded(overall, automation::cards)}
    }
}

fn tone(standing: Standing) -> Tone {
    match standing {
        Standing::Monitoring | Standing::Waiting => Tone::Neutral,
        Standing::Resizing | Standing::Watching => Tone::Info,
        Standing::Steady => Tone::Good,
        Standing::Frozen | Standing::Paused => Tone::Warning,
        Standing::Held | Standing::Blocked => Tone::Critical,
    }
}

fn table(list: ExperimentList) -> AnyView {
    if list.total == 0 {
        return empty_state(
            "No experiments",
            "Make one for a workload, or enrol many at once. Monitor mode writes nothing.",
        );
    }
    let pager = pager(&list, "experiment");
    let row = |ExperimentRow { experiment, situation }| {
        let subject = experiment.describe_subject();
        let pushed = if experiment.source == UsageSource::Pushed { " · pushed" } else { "" };
        view! {
            <tr>
                <th scope="row" class="wrapping">
                    <a href=page_link(&experiment_path(&experiment.name))>{experiment.name.clone()}</a>
                    <small>{format!("{subject}{pushed}")}</small>
                </th>
                <td>{experiment.mode.label()}</td>
                <td class="finding">
                    {badge(tone(situation.standing), situation.standing.label())}
                    <small>{(experiment.mode != Mode::Monitor).then_some(situation.reason)}</small>
                </td>
            </tr>
        }
    };
    let head = headings(&["Experiment", "Mode", "State"]);
    view! {
        <Table label="Experiments" head>
            {list.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}
