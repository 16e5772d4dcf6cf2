//! Recommendations as JSON, CSV and a table: the same rows for `plimsoll scan` and the dashboard's downloads.

use comfy_table::{CellAlignment, Table, presets};
use plimsoll_common::clock;
use plimsoll_common::spreadsheet::to_csv;
use plimsoll_model::{
    Advice, Basis, ContainerRole, DataOrigin, HeldBack, HpaAdvice, Prices, Resources, Snoozed, Summary, WHOLE_POD,
    WorkloadRow, format,
};
use plimsoll_usage::Instance;
use serde::Serialize;

use super::listing::View;

#[derive(Serialize)]
pub struct Export {
    cluster: String,
    origin: DataOrigin,
    as_of: String,
    #[serde(flatten)]
    basis: Basis,
    window_days: u32,
    prices: Prices,
    summary: Summary,
    containers: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    kind: String,
    workload: String,
    container: String,
    role: ContainerRole,
    pods: u32,
    current: Resources,
    #[serde(flatten)]
    advice: Advice,
    /// Its values once the HPA and its flags are changed too, where those are not `recommended`.
    #[serde(skip_serializing_if = "Option::is_none")]
    together: Option<Resources>,
    /// These three are the workload's, and stand with each of its containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    hpa: Option<HpaAdvice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<HeldBack>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snoozed: Option<Box<Snoozed>>,
}

impl Export {
    pub fn new(instance: &Instance, view: &View, workloads: &[&WorkloadRow], basis: Basis) -> Self {
        let containers = workloads.iter().flat_map(|workload| {
            let assessment = view.results.assessment(&workload.id).unwrap_or_default();
            let rows = assessment.on(basis).map(|(container, advice)| Row {
                namespace: workload.id.namespace.clone(),
                kind: workload.id.kind.clone(),
                workload: workload.id.name.clone(),
                container: container.name.clone(),
                role: container.role,
                pods: workload.pods,
                current: container.resources,
                advice: advice.clone(),
                together: Some(assessment.sized(basis, container))
                    .filter(|sized| advice.recommended.is_some_and(|alone| alone != *sized)),
                hpa: assessment.hpa_advice(basis.profile).cloned(),
                held_back: workload.held_back.clone(),
                snoozed: workload.snoozed.clone(),
            });
            Vec::from_iter(rows)
        });
        Self {
            cluster: instance.cluster.clone(),
            origin: instance.origin(),
            as_of: clock::rfc3339(view.results.now),
            basis,
            window_days: basis.term.days(view.results.long_term_days),
            prices: view.prices.clone(),
            summary: Summary::of(workloads),
            containers: containers.collect(),
        }
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an export is plain data") + "\n"
    }

    pub fn csv(&self) -> String {
        let values = |resources: Resources| {
            [
                resources.cpu_request_cores,
                resources.cpu_limit_cores,
                resources.memory_request(),
                resources.memory_limit(),
            ]
            .map(|value| value.map(|value| value.to_string()).unwrap_or_default())
        };
        let fields = ["cpu_request_cores", "cpu_limit_cores", "memory_request_bytes", "memory_limit_bytes"];
        let header =
            ["namespace", "kind", "workload", "container", "pods", "term", "profile"].map(String::from).into_iter();
        let sides =
            ["current", "recommended"].into_iter().flat_map(|side| fields.map(|field| format!("{side}_{field}")));
        let rows = self.containers.iter().map(|row| {
            let names = [&row.namespace, &row.kind, &row.workload, &row.container].map(String::clone);
            let basis = [row.pods.to_string(), self.basis.term.key().into(), self.basis.profile.key().into()];
            let recommended = values(row.advice.recommended.unwrap_or_default());
            [
                &names[..],
                &basis,
                &values(row.current),
                &recommended,
                &[row.notice_codes()],
                &values(row.together.unwrap_or_default()),
                &row.other_settings(),
            ]
            .concat()
        });
        let together = fields.map(|field| format!("together_{field}"));
        let others = ["hpa_target_percent", "hpa_min_replicas", "hpa_max_replicas", "runtime_flags", "held_back"]
            .map(String::from);
        to_csv(header.chain(sides).chain(["notices".to_owned()]).chain(together).chain(others).collect(), rows)
    }

    pub fn table(&self) -> String {
        let spell = |resources: Resources| resources.spelled("-");
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header([
            "NAMESPACE",
            "WORKLOAD",
            "CONTAINER",
            "PODS",
            "CPU REQUEST",
            "CPU LIMIT",
            "MEMORY REQUEST",
            "MEMORY LIMIT",
            "NOTICES",
        ]);
        for row in &self.containers {
            let recommended = row.advice.recommended.map_or_else(|| ["?"; 4].map(String::from), spell);
            let changes = spell(row.current)
                .into_iter()
                .zip(recommended)
                .map(|(old, new)| if old == new { old } else { format!("{old} → {new}") });
            let names = [
                row.namespace.clone(),
                format!("{}/{}", row.kind, row.workload),
                row.container.clone(),
                row.pods.to_string(),
            ];
            table.add_row(
                names
                    .into_iter()
                    .chain(changes)
                    .chain([row.notice_codes()])
                    .map(|cell| cell.replace(char::is_control, " ")),
            );
        }
        table.column_mut(3).expect("the header has it").set_cell_alignment(CellAlignment::Right);
        format!("{}\n\n{}{}\n", table.trim_fmt(), self.together_table(), self.footer())
    }

    /// Empty where no advice has more than the containers' values.
    fn together_table(&self) -> String {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header([
            "NAMESPACE",
            "WORKLOAD",
            "CONTAINER",
            "CPU REQUEST",
            "MEMORY REQUEST",
            "MEMORY LIMIT",
            "ONLY TOGETHER WITH",
        ]);
        for row in &self.containers {
            let hpa = row
                .hpa
                .as_ref()
                .and_then(|hpa| Some(format!("{}: {}", hpa.autoscaler, hpa.recommended.as_ref()?.settings.describe())));
            let others: Vec<_> = hpa.into_iter().chain(row.flags()).collect();
            let tuned = row.advice.runtime.as_ref().and_then(|runtime| runtime.resources);
            let Some(values) = row.together.or(tuned).or(row.advice.recommended).filter(|_| !others.is_empty()) else {
                continue;
            };
            let [cpu, _, memory, limit] = values.spelled("-");
            let cells = [
                row.namespace.clone(),
                format!("{}/{}", row.kind, row.workload),
                row.container.clone(),
                cpu,
                memory,
                limit,
                others.join("; "),
            ];
            table.add_row(cells.map(|cell| cell.replace(char::is_control, " ")));
        }
        if table.is_empty() { String::new() } else { format!("{}\n\n", table.trim_fmt()) }
    }

    fn footer(&self) -> String {
        let Summary { totals, workloads, at_risk, declined, .. } = self.summary;
        let freed = totals.freed();
        let uncounted = [self.summary.describe_held(&self.prices), self.summary.describe_snoozed(&self.prices)];
        format!(
            "{}{} on the {} term ({}), {} profile: {at_risk} at risk, {declined} without a number (?).\n\
             Right-sizing would free {} and {}, worth {} a month at {}. \
             The bill falls only when nodes go.{}",
            if self.origin == DataOrigin::Demo { "Generated demo data. " } else { "" },
            format::count(workloads, "workload"),
            self.basis.term.key(),
            format::count(self.window_days as usize, "day"),
            self.basis.profile.key(),
            format::cpu(freed.cores),
            format::bytes(freed.bytes),
            self.prices.monthly(freed),
            self.prices.origin.label(),
            uncounted.into_iter().flatten().map(|sentence| format!("\n{sentence}")).collect::<String>(),
        )
    }
}

impl Row {
    fn flags(&self) -> impl Iterator<Item = String> {
        self.advice
            .runtime
            .iter()
            .flat_map(|runtime| &runtime.flags)
            .map(|advice| advice.flag.spelled(&advice.recommended))
    }

    /// The HPA's target, minimum and maximum, the flags, and why anything is held back.
    fn other_settings(&self) -> [String; 5] {
        let settings = self.hpa.as_ref().and_then(|hpa| hpa.recommended.as_ref()).map(|plan| &plan.settings);
        let target = settings
            .and_then(|settings| settings.cpu_targets.get(&self.container).or(settings.cpu_targets.get(WHOLE_POD)));
        let figures = [
            target.copied(),
            settings.map(|settings| settings.min_replicas),
            settings.map(|settings| settings.max_replicas),
        ];
        let [target, minimum, maximum] =
            figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default());
        let held_back = self.held_back.as_ref().map(|held_back| held_back.reason.clone()).unwrap_or_default();
        [target, minimum, maximum, self.flags().collect::<Vec<_>>().join(" "), held_back]
    }
    fn notice_codes(&self) -> String {
        self.advice.notices.iter().map(|notice| notice.code.key()).collect::<Vec<_>>().join(" ")
    }
}
