//! Sleep schedules. The form puts a new one into the address, which the preview and the proposal both read.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{LeftOut, Prices, SleepList, SleepPreview, SleepRow, format};

use crate::forms::SleepForm;
use crate::functions::{EndSchedule, KeepAwake, ProposeSchedule, list_schedules, preview_schedule};
use crate::kit::*;
use crate::live::{page_data, stored_data};
use crate::urls::{href, linked, page_link, use_parsed};

const PATH: &str = "/sleep";

#[component]
pub fn SleepPage() -> impl IntoView {
    let form = use_parsed::<SleepForm>();
    let search = use_location().search;
    let fields = move || {
        let SleepForm { name, namespaces, workloads, time_zone, days, wake_at, sleep_at } = form.get();
        view! {
            <div class="fields">
                {text_field("Name", "name", name)} {optional_field("Namespaces", "namespaces", "text", namespaces)}
                <div class="wide">
                    {optional_field("Or workloads, as in shop/Deployment/web", "workloads", "text", workloads)}
                </div>
            </div>
            <div class="fields">
                {text_field("Awake on", "days", days)} {text_field("From", "wake_at", wake_at)}
                {text_field("Until", "sleep_at", sleep_at)}
                {text_field("Time zone, as in Europe/Berlin", "time_zone", time_zone)}
                <button class="button">"Preview"</button>
            </div>
        }
    };
    view! {
        <PageHeader title="Sleep" subtitle="Workloads go to zero at night and at weekends, and come back as they were.">
            {team_filter(PATH)}
        </PageHeader>
        <section class="card" aria-label="Schedules">
            {loaded(page_data(list_schedules), table)}
        </section>
        <Card title="New schedule">
            <div class="card-body">
                <form class="form" action=href(PATH)>
                    {fields}
                </form>
            </div>
            {loaded(
                stored_data(preview_schedule),
                move |shown: Option<SleepPreview>| shown.map(|shown| preview(shown, search.get_untracked())),
            )}
        </Card>
    }
}

fn reasons(label: &'static str, all: Vec<LeftOut>) -> Option<AnyView> {
    let rows = all.into_iter().map(|LeftOut { workload, reason }| vec![workload.to_string(), reason]);
    text_table(label, &[label, "Why"], rows.collect())
}

fn preview(shown: SleepPreview, search: String) -> AnyView {
    let summary = format!(
        "{} would sleep for {:.0} hours a week, outside {}. That frees {}, worth {} a month once nodes go.",
        format::count(shown.workloads.len(), "workload"),
        shown.hours_a_week,
        shown.schedule.describe_hours(),
        shown.requested.describe(),
        format::money(shown.monthly_saving, &shown.currency),
    );
    let propose = (!shown.workloads.is_empty()).then(|| {
        server_form::<ProposeSchedule>(view! {
            <div class="fields">
                {hidden("search", search)} <button class="button primary">"Propose schedule"</button>
            </div>
        })
    });
    view! {
        <div class="card-body">{banner(Tone::Info, summary)} {propose}</div>
        {reasons("Left out", shown.left_out)}
    }
    .into_any()
}

fn row(row: SleepRow, prices: &Prices) -> AnyView {
    let name = row.schedule.name.clone();
    let (tone, state) = match () {
        () if row.has_ended => (Tone::Neutral, "Ended"),
        () if row.is_night => (Tone::Info, "Asleep"),
        () if row.is_kept_awake => (Tone::Warning, "Kept awake"),
        () => (Tone::Good, "Awake"),
    };
    let wake = (row.may_wake && !row.has_ended).then(|| {
        let spans = [("2", "2 hours"), ("4", "4 hours"), ("12", "12 hours"), ("72", "3 days")];
        let keep = view! {
            <div class="fields">
                {hidden("name", name.clone())}
                {choice("For", "hours", spans.into_iter(), "2")}
                <button class="button">"Keep awake"</button>
            </div>
        };
        (
            row.is_night.then(|| button_form::<KeepAwake>("Wake now", &name, "name", name.clone())),
            form_about::<KeepAwake>(&format!("{name} for hours"), keep),
        )
    });
    let loss = "Everything wakes and stays awake. A new schedule needs a new approval.";
    let end = (row.may_end && !row.has_ended)
        .then(|| confirmed_form::<EndSchedule>("End", &name, ("name", name.clone()), loss));
    view! {
        <tr>
            <th scope="row">
                {linked(page_link(&format!("/changes/{}", row.change)), name)}
                <small>{row.schedule.scope().join(", ")}</small>
            </th>
            <td>{row.schedule.describe_hours()}</td>
            <td>
                {badge(tone, state)}
                <small>{(!row.has_ended).then(|| local_times(format!("until {}", row.until)))}</small>
            </td>
            <td class="number">{format!("{} of {}", row.asleep, row.workloads)}</td>
            <td class="number">{format::money(row.monthly_saving, &prices.currency)}</td>
            <td>
                <div class="actions end">{wake} {end}</div>
            </td>
        </tr>
    }
    .into_any()
}

fn table(SleepList { rows, prices }: SleepList) -> AnyView {
    if rows.total == 0 {
        return empty_state("No schedule yet", "A namespace that nobody uses at night is a good first one.");
    }
    let pager = pager(&rows, "schedule");
    let problems = reasons("Not as scheduled", rows.items.iter().flat_map(|row| row.problems.clone()).collect());
    let rows = rows.items.into_iter().map(|one| row(one, &prices)).collect_view();
    view! {
        <Table label="Schedules" head=headings(&["Schedule", "Awake", "Now", "#Asleep", "#Frees a month", "#Actions"])>
            {rows}
        </Table>
        {pager}
        {problems}
    }
    .into_any()
}
