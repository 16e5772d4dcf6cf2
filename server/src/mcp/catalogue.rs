//! The tools' names and arguments.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

/// A name, a JSON type, and what it means. A name that ends in `!` is required.
type Argument = (&'static str, &'static str, &'static str);

const PAGE: Argument = ("page", "integer", "Counted from 1, with 25 items to a page.");
const NAMESPACE: Argument = ("namespace", "string", "Only this namespace.");
const TERM: Argument = ("term", "string", "short, medium or long (the default).");
const PROFILE: Argument = ("profile", "string", "cost (the default) or performance.");
const WORDS: Argument = ("q", "string", "Words in the name.");
const WORKLOAD: [Argument; 3] = [
    ("namespace!", "string", "Its namespace."),
    ("kind!", "string", "Such as Deployment."),
    ("name!", "string", "Its name."),
];
const CONTAINER: [Argument; 2] = [("containerName!", "string", "The exact name."), NAMESPACE];

#[rustfmt::skip]
const TOOLS: [(&str, &str, &[Argument]); 18] = [
    ("list_recommendations", "What each container should request, with reasons. The largest saving comes first.", &[NAMESPACE, WORDS, ("show", "string", "all, savings, risks or waiting."), TERM, PROFILE, PAGE]),
    ("list_idle_workloads", "Workloads with no CPU, GPU or network activity, with evidence and cost, and those that are shut down.", &[NAMESPACE, ("min_days", "number", "Idle for at least this many days."), PAGE]),
    ("list_quotas", "Each namespace's quotas, and what they should be.", &[NAMESPACE, TERM, PROFILE, PAGE]),
    ("list_nodes", "Each node's cost and idleness, and whether it can go.", &[("sized", "boolean", "Plan with the recommended requests."), TERM, PROFILE, PAGE]),
    ("list_buffers", "Capacity buffers, and how many of their chunks have room.", &[PAGE]),
    ("list_gpus", "Each GPU container's recommended MIG profile, and each node's cards.", &[TERM, PROFILE, PAGE]),
    ("list_notifications", "What needs attention.", &[NAMESPACE, ("include_resolved", "boolean", "Also those of the last 30 days."), PAGE]),
    ("list_changes", "Changes, the newest first.", &[WORDS, ("state", "string", "Such as open, proposed or verified."), PAGE]),
    ("get_change", "A change's state, diff and checks. Call it again to follow the change.", &[("id!", "integer", "Its number."), PAGE]),
    ("propose_shutdown", "Proposes to scale idle workloads to zero. Nothing happens until a person approves.", &[NAMESPACE, ("min_days!", "number", "Idle for at least this many days."), ("workloads", "array", "Only these, each with namespace, kind and name."), ("suspend_cron_jobs", "boolean", "Also suspend the namespace's CronJobs.")]),
    ("propose_wake", "Proposes to bring back a workload that was shut down. A person approves.", &WORKLOAD),
    ("propose_right_sizing", "Proposes the recommended requests for a namespace's workloads. A person approves.", &[("namespace!", "string", "Their namespace."), WORDS, TERM, PROFILE]),
    ("listAllExperiments", "As in Kruize: the local experiments.", &[]),
    ("listAllRecommendations", "As in Kruize: the local experiments' recommendations.", &[]),
    ("getCostOptimizedRecommendations", "As in Kruize: a container's cost recommendations.", &CONTAINER),
    ("getPerformanceOptimizedRecommendations", "As in Kruize: a container's performance recommendations.", &CONTAINER),
    ("getPerformanceRecommendations", "The same as getPerformanceOptimizedRecommendations.", &CONTAINER),
    ("getIdleWorkloads", "As in Kruize: experiments' containers under a millicore. list_idle_workloads says for how long.", &[("includeRecommendations", "boolean", "Adds the cost recommendations.")]),
];

pub fn writes(name: &str) -> bool {
    name.starts_with("propose_")
}

pub fn tools() -> Vec<Tool> {
    let tool = |(name, description, arguments): (&'static str, &'static str, &[Argument])| {
        let property = |&(name, kind, meaning): &Argument| {
            let mut schema = json!({"type": kind, "description": meaning});
            if kind == "array" {
                schema["items"] = json!({"type": "object"});
            }
            (name.trim_end_matches('!'), schema)
        };
        let required: Vec<_> = arguments.iter().filter_map(|own| own.0.strip_suffix('!')).collect();
        let schema = json!({"type": "object", "properties": arguments.iter().map(property).collect::<Value>(), "required": required, "additionalProperties": false});
        let schema: Map<_, _> = serde_json::from_value(schema).expect("it is an object");
        Tool::new(name, description, schema)
            .with_annotations(ToolAnnotations::new().read_only(!writes(name)).destructive(false))
    };
    TOOLS.map(tool).into()
}

/// A misspelt filter must not widen a call. `None` if there is no such tool.
pub fn misuse(name: &str, given: &Map<String, Value>) -> Option<Option<String>> {
    let (.., arguments) = TOOLS.iter().find(|own| own.0 == name)?;
    let names: Vec<_> = arguments.iter().map(|own| own.0.trim_end_matches('!')).collect();
    let unknown = given
        .keys()
        .find(|own| !names.contains(&own.as_str()))
        .map(|own| format!("{name} has no argument {own}. It takes: {}.", names.join(", ")));
    let missing = arguments.iter().filter_map(|own| own.0.strip_suffix('!')).find(|own| !given.contains_key(*own));
    Some(unknown.or(missing.map(|own| format!("{name} needs {own}."))))
}
