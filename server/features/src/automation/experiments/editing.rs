//! Making, editing and deleting one experiment.

use plimsoll_common::{input, internal, random};
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::{quantity, typed};
use plimsoll_model::{
    AppError, AppResult, AuditEntry, Caller, EditedExperiment, Experiment, ExperimentEdit, Field, Mode, NewExperiment,
    Reason, Role, Settings, Typed, UsageSource, WorkloadId, require_version,
};
use plimsoll_store::{Batch, Stored, audit};

use super::ExperimentService;
use crate::automation::proposing;
use crate::automation::recommender::record::Logbook;

const KINDS: [&str; 10] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "CronJob",
    "Job",
    "Pod",
    "Rollout",
    "DeploymentConfig",
];

/// A kind as Kubernetes spells it, however it was typed.
pub fn kind_named(text: &str) -> String {
    KINDS.iter().find(|kind| kind.eq_ignore_ascii_case(text.trim())).unwrap_or(&text.trim()).to_string()
}

/// The settings with their quantities spelled as Kubernetes does.
pub fn checked(mut settings: Settings) -> AppResult<Settings> {
    if !(1.0..=100.0).contains(&settings.threshold_percent) {
        return Err(AppError::invalid(
            "threshold",
            "The threshold is a percentage from 1 to 100: write 10 for a tenth.",
        ));
    }
    if settings.containers.len() > 100 {
        return Err(AppError::Invalid("An experiment names at most 100 containers.".into()));
    }
    settings.containers =
        settings.containers.iter().map(|name| input::line("container's name", name, 253)).collect::<AppResult<_>>()?;
    let Settings { min, max, .. } = &mut settings;
    for (field, [min, max]) in
        [(Field::CpuRequest, [&mut min.cpu, &mut max.cpu]), (Field::MemoryRequest, [&mut min.memory, &mut max.memory])]
    {
        let resource = field.path().1;
        for (side, bound) in [("min", &mut *min), ("max", &mut *max)] {
            let text = bound.take().map(|typed| typed.to_string()).unwrap_or_default();
            *bound = typed::parse(field, &text)
                .map_err(|cause| AppError::invalid(format!("{side}_{resource}"), format!("A bound of {cause}.")))?
                .map(Typed::Text);
        }
        let value = |bound: &Option<Typed>| quantity::parse(&bound.as_ref()?.to_string()).ok();
        if value(min).zip(value(max)).is_some_and(|(min, max)| min > max) {
            let message = format!("The minimum {resource} is above the maximum.");
            return Err(AppError::invalid(format!("min_{resource}"), message));
        }
    }
    Ok(settings)
}

impl ExperimentService {
    /// An experiment in `monitor` that is yet to be stored.
    pub fn blank(
        &self,
        author: &str,
        name: String,
        subject: WorkloadId,
        source: UsageSource,
        settings: Settings,
    ) -> Experiment {
        // 52 bits, which JavaScript reads exactly.
        let id = i64::from_str_radix(&random::token()[..13], 16).expect("it is hexadecimal");
        let now = self.instance.clock.moment();
        let author = author.to_owned();
        Experiment {
            id,
            name,
            subject,
            source,
            mode: Mode::Monitor,
            settings,
            version: 1,
            change: None,
            author,
            created_at: now.clone(),
            updated_at: now,
        }
    }

    pub(super) fn entry(&self, caller: &Caller, action: &str, experiment: &Experiment) -> AuditEntry {
        let after = format!("{}; {}", experiment.mode.key(), experiment.settings.describe());
        let entry = audit::entry(&self.instance.clock, caller, action, format!("Experiment {}", experiment.name));
        AuditEntry { namespace: experiment.subject.namespace.clone(), after, ..entry }
    }

    /// Stores the experiment together with whatever `extend` adds. Its workload need not exist yet.
    pub async fn make(
        &self,
        caller: &Caller,
        new: NewExperiment,
        extend: impl FnOnce(&Experiment, &mut Batch),
    ) -> AppResult<EditedExperiment> {
        let namespace = input::line("namespace", &new.namespace, 253)?;
        input::require(caller, Role::Proposer, &namespace)?;
        let [kind, workload] =
            [("kind", &new.kind), ("workload", &new.workload)].map(|(what, text)| input::text(what, text, 253));
        let subject = WorkloadId { namespace, kind: kind_named(&kind?), name: workload? };
        if subject.kind.is_empty() != subject.name.is_empty() || subject.namespace.contains('*') {
            return Err(AppError::Invalid("Name one namespace, and a workload with its kind or neither.".into()));
        }
        let name = input::line("name", &new.name, 512)?;
        if matches!(name.as_str(), "." | "..") {
            return Err(AppError::Invalid("That name cannot be part of an address.".into()));
        }
        let mut experiment = self.blank(&caller.name, name, subject, new.source, checked(new.settings)?);
        let taken = || Reason::NameTaken.refuses("Experiment name already exists.");
        if self.instance.store.get::<Experiment>(&experiment.name).await.map_err(internal)?.is_some() {
            return Err(taken());
        }
        let mut batch = Batch::default();
        let settings = experiment.settings.clone();
        let entry = self.entry(caller, "experiment.created", &experiment);
        let proposed = self.propose(caller, &mut experiment, new.mode, settings, batch.audit(entry)).await?;
        extend(&experiment, batch.insert(&experiment));
        match self.instance.store.commit(&batch).await.map_err(internal) {
            Err(AppError::Conflict(_)) => Err(taken()),
            outcome => outcome.map(|()| edited(experiment, proposed, "Experiment created.".into())),
        }
    }

    /// A misspelt name would make an experiment that never shows anything.
    pub(super) fn require_subject(&self, new: &NewExperiment) -> AppResult<()> {
        let results = self.instance.results()?;
        let subject = WorkloadId::new(new.namespace.trim(), &kind_named(&new.kind), new.workload.trim());
        let ids = || results.inventory.workloads.keys();
        let neighbours: Vec<_> = ids().filter(|id| id.namespace == subject.namespace).collect();
        if neighbours.is_empty() {
            let message = format!("Plimsoll sees no workload in a namespace called {:?}.", subject.namespace);
            return Err(AppError::invalid("namespace", message));
        }
        if !subject.name.is_empty() && !neighbours.contains(&&subject) {
            let (field, hint) = match neighbours.iter().find(|id| id.name == subject.name) {
                Some(id) => ("kind", format!(" It is a {}.", id.kind)),
                None => ("workload", input::did_you_mean(&subject.name, neighbours.iter().map(|id| &*id.name))),
            };
            return Err(AppError::invalid(field, format!("There is no {subject}.{hint}")));
        }
        self.require_containers(&subject, &new.settings)
    }

    fn require_containers(&self, subject: &WorkloadId, settings: &Settings) -> AppResult<()> {
        let results = self.instance.results()?;
        let Some(workload) = results.inventory.workloads.get(subject) else { return Ok(()) };
        let names: Vec<_> = workload.containers().map(|container| container.name.as_str()).collect();
        match settings.containers.iter().find(|name| !names.contains(&name.trim())) {
            Some(name) => {
                let message = format!("{subject} has no container {name:?}. It has {}.", names.join(", "));
                Err(AppError::invalid("containers", message))
            }
            None => Ok(()),
        }
    }

    /// Adds the change that turns `mode` on to `batch`, unless that is `monitor`.
    async fn propose(
        &self,
        caller: &Caller,
        experiment: &mut Experiment,
        mode: Mode,
        settings: Settings,
        batch: &mut Batch,
    ) -> AppResult<Option<u64>> {
        if mode == Mode::Monitor {
            return Ok(None);
        }
        if experiment.source == UsageSource::Pushed || experiment.is_of_namespace() {
            let why = "Only a workload whose usage is collected can be resized. For a whole namespace, enrol its \
                workloads in bulk.";
            return Err(AppError::Invalid(why.into()));
        }
        let title = format!("Resize {} in {} mode", experiment.subject, mode.key());
        let items = vec![proposing::for_experiment(experiment, mode, settings)];
        experiment.change = proposing::stage_grants(&self.changes, caller, title, items, false, batch).await?.0;
        Ok(experiment.change)
    }

    pub(super) async fn amend(&self, caller: &Caller, name: &str, edit: ExperimentEdit) -> AppResult<EditedExperiment> {
        let Stored { value: old, revision } = self.load(caller, name, Role::Proposer).await?;
        require_version(edit.form_version.as_deref(), &old.form_version(), "This experiment")?;
        let mode = edit.mode.unwrap_or(old.mode);
        let settings = edit.settings.map(checked).transpose()?.unwrap_or(old.settings.clone());
        if settings.containers != old.settings.containers && old.source == UsageSource::Collected {
            self.require_containers(&old.subject, &settings)?;
        }
        let mut experiment = old.clone();
        let mut batch = Batch::default();
        let mut message = "Saved.".to_owned();
        if mode != Mode::Monitor && (mode, &settings) == (old.mode, &old.settings) {
            return Ok(edited(old, None, "Nothing has changed.".into()));
        }
        let proposed = self.propose(caller, &mut experiment, mode, settings.clone(), &mut batch).await?;
        if proposed.is_none() {
            // The new version also makes any change that is still waiting stale.
            experiment = Experiment {
                mode,
                settings,
                version: old.version + 1,
                updated_at: self.instance.clock.moment(),
                ..experiment
            };
            let before = self.entry(caller, "", &old).after;
            batch.audit(AuditEntry { before, ..self.entry(caller, "experiment.edited", &experiment) });
            message = self.reverts_to(&old).map_or(message, |values| format!("The VPA is deleted. {values}"));
        }
        self.commit(batch.swap(&experiment, revision)).await?;
        Ok(edited(experiment, proposed, message))
    }

    pub(super) async fn remove(&self, caller: &Caller, name: &str) -> AppResult<EditedExperiment> {
        let experiment = self.load(caller, name, Role::Proposer).await?.value;
        let mut batch = Batch::default();
        batch.delete::<Experiment>(name).delete::<Logbook>(&experiment.id.to_string());
        self.adapter.forget(name, &mut batch);
        proposing::withdraw_for(&self.instance, caller, &experiment, &mut batch).await?;
        let entry = self.entry(caller, "experiment.deleted", &experiment);
        self.commit(batch.audit(AuditEntry { before: entry.after.clone(), after: String::new(), ..entry })).await?;
        self.instance.store.forget_pushed(experiment.id).await.map_err(internal)?;
        let message = self
            .reverts_to(&experiment)
            .map_or("Experiment deleted.".into(), |values| format!("The experiment and its VPA are deleted. {values}"));
        Ok(edited(experiment, None, message))
    }

    /// What an automated workload's pods get once there is no VPA.
    pub(super) fn reverts_to(&self, experiment: &Experiment) -> Option<String> {
        let results = self.instance.results().ok();
        let workload = results.as_ref().and_then(|results| results.inventory.workloads.get(&experiment.subject));
        let containers = workload
            .and_then(|workload| workload.template.as_ref())
            .into_iter()
            .flat_map(|template| &template.shape.containers);
        let values = containers
            .filter(|container| {
                container.role == plimsoll_model::ContainerRole::App && experiment.settings.covers(&container.name)
            })
            .map(|container| {
                let [cpu, memory] = Resource::BOTH.map(|resource| {
                    resource
                        .request(&container.resources)
                        .map_or(format!("no {}", resource.label()), |amount| resource.describe(amount))
                });
                format!(": {} to {cpu} and {memory}", container.name)
            });
        let text = format!(
            "Running pods keep their requests, and revert to the template's when they are next created{}.",
            values.collect::<String>()
        );
        (experiment.mode != Mode::Monitor).then_some(text)
    }
}

fn edited(experiment: Experiment, proposed: Option<u64>, message: String) -> EditedExperiment {
    let message = proposed.map_or(message, |id| format!("It takes effect once change {id} is approved."));
    EditedExperiment { experiment, proposed, message }
}
