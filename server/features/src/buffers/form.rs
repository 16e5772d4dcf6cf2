//! From what people type to a CapacityBuffer and its PodTemplate, and back.

use k8s_openapi::api::core::v1::PodSpec;
use plimsoll_changes::objects::{Path, set};
use plimsoll_cluster::resources::Reference;
use plimsoll_cluster::resources::buffers::BufferSpec;
use plimsoll_cluster::{Json, Kind};
use plimsoll_engine::typed;
use plimsoll_model::{AppError, AppResult, BUFFER_PLAN, BufferForm, Field};
use serde_json::{Value, json};

use super::resource::Plan;
use super::schedule;

const USUAL_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "ReplicaSet"];

fn path(pointer: &str) -> Path {
    pointer.split('>').map(str::to_owned).collect()
}

/// All that the form sets. Other limits and fields of an existing buffer stay.
pub fn paths(buffer: &Value) -> Vec<Path> {
    let plan = format!("metadata>annotations>{BUFFER_PLAN}");
    let always =
        ["spec>scalableRef", "spec>podTemplateRef", "spec>percentage", "spec>limits>cpu", "spec>limits>memory"];
    // Plimsoll keeps a plan's count current, and each move of it would make a waiting edit stale.
    let count = buffer.annotation(BUFFER_PLAN).is_none().then_some("spec>replicas");
    always.into_iter().chain(count).chain([plan.as_str()]).map(path).collect()
}

/// Only for a template that the form can describe: one container, which requests both resources.
pub fn fill_in_template(form: &mut BufferForm, template: &Value) {
    let spec = super::chunk::pod_spec(template).read::<PodSpec>();
    let [container] = &spec.containers[..] else { return };
    let request = |name: &str| Some(container.resources.as_ref()?.requests.as_ref()?.get(name)?.0.clone());
    let Some((cpu, memory)) = request("cpu").zip(request("memory")) else { return };
    let selector = spec.node_selector.iter().flatten().map(|(key, value)| format!("{key}={value}"));
    form.cpu = cpu;
    form.memory = memory;
    form.node_selector = selector.collect::<Vec<_>>().join(", ");
}

fn invalid<T>(message: impl Into<String>) -> AppResult<T> {
    Err(AppError::Invalid(message.into()))
}

fn name(what: &str, text: &str) -> AppResult<String> {
    let name = text.trim().to_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if is_plain && name.len() <= 253 {
        Ok(name)
    } else {
        invalid(format!("The {what} must be made of letters, digits, - and dots, and not be empty."))
    }
}

fn whole(what: &str, text: &str) -> AppResult<Option<u16>> {
    let digits = Some(text.trim().trim_end_matches('%').trim()).filter(|text| !text.is_empty());
    digits
        .map(str::parse)
        .transpose()
        .or_else(|_| invalid(format!("The {what} must be a whole number up to 65535, not {text:?}.")))
}

fn quantity(field: Field, text: &str) -> AppResult<Option<String>> {
    let name = match field {
        Field::CpuRequest => "cpu",
        Field::MemoryRequest => "memory",
        Field::CpuLimit => "limit_cpu",
        Field::MemoryLimit => "limit_memory",
    };
    typed::parse(field, text).map_err(|why| AppError::invalid(name, format!("{why}.")))
}

fn reference(text: &str) -> AppResult<Value> {
    let (kind, workload) = text.trim().split_once(['/', ' ']).unwrap_or(("Deployment", text));
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    match USUAL_KINDS.into_iter().find(|usual| usual.eq_ignore_ascii_case(kind) && ["", "apps"].contains(&group)) {
        Some(kind) => Ok(json!({"apiGroup": "apps", "kind": kind, "name": name("workload's name", workload)?})),
        None if group.is_empty() => invalid(format!("Give the API group of {kind}, as in Rollout.argoproj.io/web.")),
        None => Ok(json!({"apiGroup": group, "kind": kind, "name": name("workload's name", workload)?})),
    }
}

fn template(form: &BufferForm, metadata: Value, image: &str) -> AppResult<Option<Value>> {
    let requests = match (quantity(Field::CpuRequest, &form.cpu)?, quantity(Field::MemoryRequest, &form.memory)?) {
        (None, None) if form.node_selector.trim().is_empty() => return Ok(None),
        (None, None) => {
            return Err(AppError::invalid(
                "cpu",
                "A node selector belongs to a pod template: give its CPU and memory.",
            ));
        }
        (Some(cpu), Some(memory)) => json!({"cpu": cpu, "memory": memory}),
        (cpu, _) => {
            let field = if cpu.is_some() { "memory" } else { "cpu" };
            return Err(AppError::invalid(field, "A new pod template needs both CPU and memory."));
        }
    };
    let pair = |pair: &str| pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
    let selector: Option<Value> =
        form.node_selector.split(',').filter(|term| !term.trim().is_empty()).map(pair).collect();
    let Some(selector) = selector else {
        return Err(AppError::invalid("node_selector", "Write the node selector as key=value, separated by commas."));
    };
    let mut spec = json!({"containers": [{"name": "chunk", "image": image, "resources": {"requests": requests}}]});
    set(&mut spec, &path("nodeSelector"), if selector == json!({}) { Value::Null } else { selector });
    Ok(Some(json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": {"spec": spec}})))
}

/// The template, and the paths at which the form sets one that exists. Everything else in that one is its owner's.
/// An empty node selector removes the template's only if the form `showed_selector`.
pub fn template_edit(mut wanted: Value, live: Option<&Value>, showed_selector: bool) -> AppResult<(Value, Vec<Path>)> {
    let Some(live) = live else { return Ok((wanted, Vec::new())) };
    let [container] = &super::chunk::pod_spec(live).read::<PodSpec>().containers[..] else {
        return invalid(format!(
            "PodTemplate {} has several containers. Leave CPU and memory empty to use it as it is, or name a new \
             template.",
            live.name()
        ));
    };
    let spec = &mut wanted["template"]["spec"];
    spec["containers"][0]["name"] = container.name.clone().into();
    let requests = format!("template>spec>containers>[{}]>resources>requests", container.name);
    let mut paths = vec![path(&format!("{requests}>cpu")), path(&format!("{requests}>memory"))];
    if showed_selector || spec.get("nodeSelector").is_some() {
        paths.push(path("template>spec>nodeSelector"));
    }
    Ok((wanted, paths))
}

/// The buffer, and the PodTemplate if the form describes one. A plain count is still to be filled in.
pub fn objects(form: &BufferForm, kind: &Kind, image: &str) -> AppResult<(Value, Option<Value>)> {
    let namespace = name("namespace", &form.namespace).map_err(|error| error.at("namespace"))?;
    let text = name("name", &form.name).map_err(|error| error.at("name"))?;
    let replicas = whole("number of chunks", &form.replicas).map_err(|error| error.at("replicas"))?;
    let percentage = whole("percentage", &form.percentage).map_err(|error| error.at("percentage"))?;
    let template_name =
        if form.template.trim().is_empty() { text.clone() } else { name("template's name", &form.template)? };
    let template = template(form, json!({"name": template_name, "namespace": namespace}), image)?;
    let mut buffer = json!({
        "apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": text, "namespace": namespace},
        "spec": {}
    });
    match (form.workload.trim(), template.is_some() || !form.template.trim().is_empty()) {
        ("", true) if percentage.is_some() => return invalid("A percentage needs a workload to be a percentage of."),
        ("", true) => buffer["spec"]["podTemplateRef"] = json!({"name": template_name}),
        ("", false) | (_, true) => {
            return invalid("Give a chunk its shape by a workload or by a pod template, and not both.");
        }
        (workload, false) => {
            buffer["spec"]["scalableRef"] = reference(workload).map_err(|error| error.at("workload"))?
        }
    }
    let limits = [
        ("cpu", quantity(Field::CpuLimit, &form.limit_cpu)?),
        ("memory", quantity(Field::MemoryLimit, &form.limit_memory)?),
    ];
    let is_scheduled = !schedule::parse(&form.schedules).map_err(|why| AppError::invalid("schedules", why))?.is_empty();
    if replicas.or(percentage).is_none()
        && !is_scheduled
        && (form.plain || limits.iter().all(|(_, limit)| limit.is_none()))
    {
        return invalid("It has no size: give a number of chunks, a percentage, a schedule or a limit.");
    }
    let plan = (form.plain || is_scheduled).then(|| {
        json!(Plan { replicas, percentage, schedules: form.schedules.trim().replace("\r\n", "\n") }).to_string()
    });
    set(&mut buffer, &path("spec>replicas"), json!(replicas));
    set(&mut buffer, &path("spec>percentage"), json!(percentage.filter(|_| plan.is_none())));
    set(&mut buffer, &path(&format!("metadata>annotations>{BUFFER_PLAN}")), json!(plan));
    for (name, value) in limits {
        set(&mut buffer, &path(&format!("spec>limits>{name}")), json!(value));
    }
    Ok((buffer, template))
}

pub fn of(buffer: &Value) -> BufferForm {
    let spec: BufferSpec = buffer.spec();
    let plan = Plan::of(buffer).ok().flatten();
    let (replicas, percentage) = match &plan {
        Some(plan) => (plan.replicas.map(usize::from), plan.percentage.map(usize::from)),
        None => (spec.replicas, spec.percentage),
    };
    let number = |count: Option<usize>| count.map(|count| count.to_string()).unwrap_or_default();
    let limit = |name: &str| spec.limits.get(name).map(|quantity| quantity.0.clone()).unwrap_or_default();
    let workload = |Reference { api_group, kind, name, .. }| match api_group.as_str() {
        "" | "apps" => format!("{kind}/{name}"),
        group => format!("{kind}.{group}/{name}"),
    };
    BufferForm {
        namespace: buffer.namespace().into(),
        name: buffer.name().into(),
        workload: spec.scalable_ref.map(workload).unwrap_or_default(),
        template: spec.pod_template_ref.unwrap_or_default().name,
        replicas: number(replicas),
        percentage: number(percentage),
        limit_cpu: limit("cpu"),
        limit_memory: limit("memory"),
        plain: plan.is_some(),
        schedules: plan.unwrap_or_default().schedules,
        ..BufferForm::default()
    }
}
