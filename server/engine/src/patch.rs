//! Recommendations as YAML to copy.

use plimsoll_model::{Basis, ContainerRole, PatchText, Resources, format};

use crate::assessment::Assessment;
use crate::inventory::Workload;

/// A strategic merge patch for the workload's template. Each value that changes keeps the old one in a comment.
pub fn for_workload(workload: &Workload, assessment: &Assessment, basis: Basis) -> Option<PatchText> {
    let mut lines = Vec::new();
    for (field, init) in [("initContainers:", true), ("containers:", false)] {
        let mut containers = assessment
            .on(basis)
            .filter(|(container, _)| (container.role != ContainerRole::App) == init)
            .filter(|(container, _)| !workload.is_injected(&container.name))
            .filter_map(|(container, advice)| Some((container, advice.recommended?)))
            .peekable();
        lines.extend(containers.peek().map(|_| field.to_owned()));
        for (container, recommended) in containers {
            lines.push(format!("  - name: {}", quoted(&container.name)));
            lines.push("    resources:".into());
            lines.extend(resource_lines(&container.resources, &recommended).map(|line| format!("      {line}")));
        }
    }
    if lines.is_empty() {
        return None;
    }
    let mut yaml = Vec::new();
    let mut depth = 0;
    if let Some(template) = &workload.template {
        let holder = &template.holder;
        yaml.push(format!("apiVersion: {}\nkind: {}", quoted(&template.api_version), quoted(&holder.kind)));
        yaml.push(format!("metadata:\n  name: {}\n  namespace: {}", quoted(&holder.name), quoted(&holder.namespace)));
        yaml.extend(template.path.iter().enumerate().map(|(depth, field)| format!("{}{field}:", "  ".repeat(depth))));
        depth = template.path.len();
    }
    yaml.extend(lines.iter().map(|line| format!("{}{line}", "  ".repeat(depth))));
    let has_plan = assessment.hpa_advice(basis.profile).is_some_and(|advice| advice.recommended.is_some());
    let has_flags = assessment
        .on(basis)
        .any(|(_, advice)| advice.runtime.as_ref().is_some_and(|runtime| runtime.resources.is_some()));
    let caveat =
        if has_plan || has_flags { " It has only what is safe without a change to the HPA or a flag." } else { "" };
    Some(PatchText { destination: destination(workload) + caveat, yaml: yaml.join("\n") + "\n" })
}

fn destination(workload: &Workload) -> String {
    let id = &workload.id;
    match (workload.owners.last(), &workload.template) {
        (Some(owner), _) => {
            format!("Set these values through {} {}, which would undo a direct edit.", owner.kind, owner.name)
        }
        (None, None) => format!("Set these values wherever {} {} describes its pods.", id.kind, id.name),
        _ if matches!(id.kind.as_str(), "Pod" | "Job") => {
            format!("A {}'s spec cannot be edited like this: use these values when it is next created.", id.kind)
        }
        (None, Some(template)) => {
            format!("Merge this into the manifest of {} {}.", template.holder.kind, template.holder.name)
        }
    }
}

fn resource_lines(current: &Resources, recommended: &Resources) -> impl Iterator<Item = String> {
    let spell = |resources: &Resources| {
        let cpu = format::cpu_quantity;
        let memory = format::memory_quantity;
        [
            [resources.cpu_request_cores.map(cpu), resources.memory_request_bytes.map(memory)],
            [resources.cpu_limit_cores.map(cpu), resources.memory_limit_bytes.map(memory)],
        ]
    };
    let sections = ["requests:", "limits:"].into_iter().zip(spell(current).into_iter().zip(spell(recommended)));
    sections.flat_map(|(section, (old, new))| {
        let values = ["cpu", "memory"].into_iter().zip(old.into_iter().zip(new)).filter_map(|(name, (old, new))| {
            let comment =
                if old == new { String::new() } else { format!(" # was {}", old.as_deref().unwrap_or("not set")) };
            // In a patch, null removes the field.
            Some(format!("  {name}: {}{comment}", new.or(old.map(|_| "null".into()))?))
        });
        let mut values = values.peekable();
        values.peek().map(|_| section.to_owned()).into_iter().chain(values)
    })
}

/// Quotes whatever YAML could read as anything but this text, such as `no`, `1e3` or `a: b`.
fn quoted(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    if plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        ' '..='~' if c != '"' && c != '\\' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn names_stay_text() {
        assert_eq!(
            ["web-1", "no", "1e3", "a\nb: \""].map(quoted),
            ["web-1", "\"no\"", "\"1e3\"", r#""a\U0000000ab: \U00000022""#]
        );
    }
}
