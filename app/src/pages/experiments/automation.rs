//! What holds for all experiments: the pause, freezes, policies and users' own VPAs.

use leptos::prelude::*;
use plimsoll_model::{Automation, AutomationPause, Job, ServedVpa, Window, format};

use crate::functions::SetAutomation;
use crate::kit::*;
use crate::urls::{current_basis, page_link};

pub fn banners(automation: &Automation) -> AnyView {
    let troubled = (automation.need_attention > 0).then(|| {
        view! {
            <p class="banner critical">
                {format!("Automation is held or blocked for {}.", format::count(automation.need_attention, "workload"))}
                <a href=page_link("/experiments?show=attention")>"Show them"</a>
            </p>
        }
    });
    let paused = automation
        .is_paused_now
        .then(|| view! { <p class="banner warning">"Automation is paused. No running pod is resized or evicted."</p> });
    (paused, troubled).into_any()
}

pub fn cards((automation, jobs): (Automation, Vec<Job>)) -> AnyView {
    (view! { <div class="columns">{pause(automation.pause)} {job_list(jobs)}</div> }, served(automation.served_vpas))
        .into_any()
}

fn pause(AutomationPause { paused, freezes }: AutomationPause) -> AnyView {
    let (label, verb) = if paused { ("Resume all automation", "resume") } else { ("Pause all automation", "pause") };
    let switch = form_about::<SetAutomation>(
        "switch",
        view! {
            <div>
                <button class="button" name="verb" value=verb>
                    {label}
                </button>
            </div>
        },
    );
    let schedule = server_form::<SetAutomation>(view! {
        <div class="fields">
            {time_field("Freeze from", "start", None)} {time_field("Until", "end", None)}
            <button class="button" name="verb" value="freeze">
                "Schedule"
            </button>
        </div>
    });
    let freeze = |Window { start, end }| {
        let end = end.unwrap_or_default();
        let times = format!("from {start} to {end}");
        let loss = "Automation then goes on resizing pods during that time.";
        let button = confirm_button("Cancel", &format!("the freeze {times}"), ("verb", "cancel".into()), loss);
        let cancel = form_about::<SetAutomation>(&times, (hidden("start", start.0), hidden("end", end.0), button));
        view! { <div class="actions">{cancel} <span>{local_times(format!("Frozen {times}"))}</span></div> }
    };
    view! {
        <Card title="Pause">
            <div class="card-body">
                <p class="muted">
                    "A pause or a freeze sets Plimsoll's VPAs to Initial: new pods keep getting the last values, and \
                     none is evicted."
                </p>
                {switch}
                {schedule}
                {freezes.into_iter().map(freeze).collect_view()}
            </div>
        </Card>
    }
    .into_any()
}

fn job_list(jobs: Vec<Job>) -> AnyView {
    let row = |job: Job| {
        let state = match job.policy {
            Some(mode) => badge(Tone::Info, format!("Policy: {}", mode.key())),
            None => badge(Tone::Neutral, format!("{} of {}", job.done, job.total)),
        };
        view! {
            <tr>
                <th scope="row" class="wrapping">
                    <a href=page_link(&format!("/experiments/jobs/{}", job.id))>{job.request.describe()}</a>
                    <small>{local_times(format!("By {} on {}", job.author, job.started_at))}</small>
                </th>
                <td>{state}</td>
            </tr>
        }
    };
    let content = match jobs.is_empty() {
        true => empty_state("No jobs", "A bulk job can stay on as a policy that enrols new workloads."),
        false => view! {
            <Table label="Jobs" head=headings(&["Takes in", "State"])>
                {jobs.into_iter().map(row).collect_view()}
            </Table>
        }
        .into_any(),
    };
    view! { <Card title="Policies and recent jobs">{content}</Card> }.into_any()
}

fn served(vpas: Vec<ServedVpa>) -> Option<AnyView> {
    let row = |ServedVpa { name, target, situation }| {
        view! {
            <tr>
                {workload_cell(&target, current_basis())} <td>{name}</td>
                <td class="finding">
                    {badge(super::tone(situation.standing), situation.standing.label())}
                    <small>{situation.reason}</small>
                </td>
            </tr>
        }
    };
    (!vpas.is_empty()).then(|| {
        view! {
            <Card title="Your own VPAs that name Plimsoll">
                <Table label="Served VPAs" head=headings(&["Workload", "VPA", "State"])>
                    {vpas.into_iter().map(row).collect_view()}
                </Table>
            </Card>
        }
        .into_any()
    })
}
