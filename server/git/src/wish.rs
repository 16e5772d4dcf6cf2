//! What a caller wants in the files.

use plimsoll_cluster::{Json, autoscalers};
use plimsoll_model::{ContainerEdit, Field, HpaEdit, Target, WorkloadId};
use serde_json::{Value, json};

use crate::objects::{Goal, same};
use crate::place::{self, Place, Step, keys};

/// One object of the cluster. Those that need no change count too, since they show which files are shared.
pub struct Wish {
    pub object: WorkloadId,
    pub release: Option<LiveRelease>,
    /// The best first. Each is made whole or not at all, and begins with the object's own part.
    pub choices: Vec<Vec<Part>>,
    /// Why it must not be edited.
    pub refusal: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LiveRelease {
    pub name: String,
    pub namespace: String,
    /// The label `helm.sh/chart`: a name and a version.
    pub chart: Option<String>,
}

pub enum Part {
    Fields(WorkloadId, Vec<Setting>),
    Hpa(Box<HpaEdit>),
}

pub struct Setting {
    pub place: Place,
    /// For people.
    pub name: String,
    /// What the cluster has. Null is unset.
    pub before: Value,
    pub after: Value,
}

impl Part {
    /// All four settings of each container, since the advice rests on all of them.
    pub fn resources(target: &Target, containers: &[ContainerEdit]) -> Self {
        let setting = |edit: &ContainerEdit, field: &Field| {
            let (section, resource) = field.path();
            let list = keys(target.path.iter().map(String::as_str).chain([edit.list()]));
            Setting {
                place: [list, vec![Step::Named(edit.container.clone())], keys(["resources", section, resource])]
                    .concat(),
                name: format!("{} of {}", field.key(), edit.container),
                before: json!(edit.before.get(field)),
                after: json!(edit.after.get(field)),
            }
        };
        let settings = containers.iter().flat_map(|edit| Field::ALL.iter().map(move |field| setting(edit, field)));
        Self::Fields(target.id.clone(), settings.collect())
    }

    pub(crate) fn object(&self) -> &WorkloadId {
        match self {
            Self::Fields(object, _) => object,
            Self::Hpa(edit) => &edit.target.id,
        }
    }

    /// What `rendered` still lacks. It must have the cluster's values or the new ones: any other is a change on its
    /// way, or another environment's.
    pub(crate) fn goals(&self, rendered: &Value) -> Result<Vec<Goal>, String> {
        match self {
            Self::Fields(_, settings) => settings.iter().filter_map(|setting| setting.goal(rendered)).collect(),
            Self::Hpa(edit) => hpa_goals(edit, rendered),
        }
    }
}

impl Setting {
    fn goal(&self, rendered: &Value) -> Option<Result<Goal, String>> {
        let there = place::get(rendered, &self.place).unwrap_or(&Value::Null);
        if same(there, &self.after) {
            return None;
        }
        let spell = |value: &Value| match value {
            Value::Null => "unset".into(),
            _ => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        };
        Some(match same(there, &self.before) {
            true => Ok((self.place.clone(), self.after.clone())),
            false => {
                Err(format!("{} is {} there, and {} in the cluster", self.name, spell(there), spell(&self.before)))
            }
        })
    }
}

fn hpa_goals(edit: &HpaEdit, rendered: &Value) -> Result<Vec<Goal>, String> {
    let there = autoscalers::autoscaler(rendered).settings();
    let is_known = there == edit.before || there == edit.after;
    let operations = autoscalers::operations(rendered, &there, &edit.after).filter(|_| is_known).ok_or_else(|| {
        format!("{} has {} there, and {} in the cluster", edit.autoscaler(), there.describe(), edit.before.describe())
    })?;
    let step = |token: &str| token.parse().map_or_else(|_| Step::Key(token.into()), Step::Index);
    let writes = operations.iter().filter(|operation| operation["op"] != "test");
    Ok(writes
        .map(|write| (write["path"].text().split('/').skip(1).map(step).collect(), write["value"].clone()))
        .collect())
}
