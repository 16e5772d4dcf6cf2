//! What a team or an admin asks of a workload's size. docs/rules.md lists the settings.

use plimsoll_model::{Basis, Field, MemoryLimits, Profile, Term, format};

use super::Resource::{self, Cpu, Memory};
use crate::{quantity, typed};

pub const SETTING_NAMES: [&str; 9] =
    ["term", "profile", "headroom", "min-cpu", "max-cpu", "min-memory", "max-memory", "cpu-limits", "memory-limits"];
const MOST_HEADROOM_PERCENT: f64 = 400.0;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Setting {
    Term(Term),
    Profile(Profile),
    /// A share of the request.
    Headroom(f64),
    Floor(Resource, f64),
    Ceiling(Resource, f64),
    RemovesCpuLimit(bool),
    MemoryLimits(MemoryLimits),
}

#[derive(Debug, Clone, PartialEq)]
struct Rule {
    name: &'static str,
    setting: Setting,
    /// Such as `namespace shop`.
    origin: String,
}

/// For each setting, the most specific rule.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SizingRules {
    rules: Vec<Rule>,
    /// What was meant as a rule and cannot be read. Nothing is lowered while there is any.
    pub faults: Vec<String>,
}

fn amount(resource: Resource, text: &str) -> Result<f64, String> {
    let field = if resource == Cpu { Field::CpuRequest } else { Field::MemoryRequest };
    let spelled = typed::parse(field, text)?.ok_or("it has no amount")?;
    quantity::parse(&spelled).map_err(|error| error.to_string())
}

fn headroom(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim().replace(',', ".").parse::<f64>();
    match number.ok().filter(|percent| (0.0..=MOST_HEADROOM_PERCENT).contains(percent)) {
        Some(percent) if !text.contains('%') && (percent.fract() != 0.0 || (1.0..5.0).contains(&percent)) => {
            Err(format!("{text:?} may be a share or a factor: write a percentage, such as 20%"))
        }
        Some(percent) => Ok(percent / 100.0),
        None => Err(format!("{text:?} is not a percentage from 0% to {MOST_HEADROOM_PERCENT}%")),
    }
}

impl Setting {
    fn parse(name: &str, text: &str) -> Result<Self, String> {
        Ok(match name {
            "term" => Self::Term(text.parse()?),
            "profile" => Self::Profile(text.parse()?),
            "headroom" => Self::Headroom(headroom(text)?),
            "min-cpu" => Self::Floor(Cpu, amount(Cpu, text)?),
            "max-cpu" => Self::Ceiling(Cpu, amount(Cpu, text)?),
            "min-memory" => Self::Floor(Memory, amount(Memory, text)?),
            "max-memory" => Self::Ceiling(Memory, amount(Memory, text)?),
            "memory-limits" => Self::MemoryLimits(text.parse()?),
            _ => match text.trim().to_lowercase().as_str() {
                "keep" => Self::RemovesCpuLimit(false),
                "remove" => Self::RemovesCpuLimit(true),
                _ => return Err(format!("{text:?} is not one of: keep, remove")),
            },
        })
    }

    fn contradicts(self, other: Self) -> bool {
        match (self, other) {
            (Self::Floor(a, floor), Self::Ceiling(b, ceiling)) | (Self::Ceiling(b, ceiling), Self::Floor(a, floor)) => {
                a == b && floor > ceiling
            }
            _ => false,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Term(term) => term.key().into(),
            Self::Profile(profile) => profile.key().into(),
            Self::Headroom(share) => format::percent(share),
            Self::Floor(resource, amount) | Self::Ceiling(resource, amount) => resource.describe(amount),
            Self::RemovesCpuLimit(removes) => if removes { "remove" } else { "keep" }.into(),
            Self::MemoryLimits(policy) => policy.key().into(),
        }
    }
}

impl Rule {
    fn describe(&self) -> String {
        format!("{} {} from {}", self.name, self.setting.describe(), self.origin)
    }

    fn credit(&self) -> String {
        format!("Rule: {}.", self.describe())
    }
}

impl SizingRules {
    /// The most specific are added first. `name` is one of [`SETTING_NAMES`].
    pub fn add(&mut self, name: &'static str, text: &str, origin: &str) {
        if self.rules.iter().any(|rule| rule.name == name) {
            return;
        }
        let setting = match Setting::parse(name, text) {
            Ok(setting) => setting,
            Err(why) => return self.faults.push(format!("The rule {name} of {origin} cannot be read: {why}.")),
        };
        match self.rules.iter().find(|rule| rule.setting.contradicts(setting)) {
            Some(other) if other.origin == origin => {
                self.faults.push(format!("The rules {} and {name} of {origin} contradict each other.", other.name));
            }
            Some(_) => {}
            None => self.rules.push(Rule { name, setting, origin: origin.into() }),
        }
    }

    pub fn describe(&self) -> Vec<String> {
        self.rules.iter().map(Rule::describe).collect()
    }

    /// A setting's value, and a sentence that names its rule.
    fn find<T>(&self, value_of: impl Fn(Setting) -> Option<T>) -> Option<(T, String)> {
        self.rules.iter().find_map(|rule| Some((value_of(rule.setting)?, rule.credit())))
    }

    /// What takes the place of the term and the profile that were asked for.
    pub fn basis(&self, asked: Basis) -> Basis {
        self.rules.iter().fold(asked, |basis, rule| match rule.setting {
            Setting::Term(term) => Basis { term, ..basis },
            Setting::Profile(profile) => Basis { profile, ..basis },
            _ => basis,
        })
    }

    pub fn term(&self, asked: Term) -> Term {
        self.basis(Basis { term: asked, ..Basis::default() }).term
    }

    pub fn profile(&self, asked: Profile) -> Profile {
        self.basis(Basis { profile: asked, ..Basis::default() }).profile
    }

    /// The factor for a request that usage gives.
    pub fn headroom(&self) -> f64 {
        self.find(|setting| if let Setting::Headroom(share) = setting { Some(share) } else { None })
            .map_or(1.0, |(share, _)| 1.0 + share)
    }

    /// A sentence for each rule that bears on a request that usage gives.
    pub fn credits_for_usage(&self) -> impl Iterator<Item = String> {
        let bears =
            |rule: &&Rule| matches!(rule.setting, Setting::Term(_) | Setting::Profile(_) | Setting::Headroom(_));
        self.rules.iter().filter(bears).map(Rule::credit)
    }

    pub fn floor(&self, wanted: Resource) -> Option<(f64, String)> {
        self.find(|setting| match setting {
            Setting::Floor(resource, amount) if resource == wanted => Some(amount),
            _ => None,
        })
    }

    pub fn ceiling(&self, wanted: Resource) -> Option<(f64, String)> {
        self.find(|setting| match setting {
            Setting::Ceiling(resource, amount) if resource == wanted => Some(amount),
            _ => None,
        })
    }

    /// The floor, or nought.
    pub fn least(&self, resource: Resource) -> f64 {
        self.floor(resource).map_or(0.0, |(floor, _)| floor)
    }

    /// The ceiling, or more than any request.
    pub fn most(&self, resource: Resource) -> f64 {
        self.ceiling(resource).map_or(f64::MAX, |(ceiling, _)| ceiling)
    }

    /// The sentence of the rule that removes CPU limits.
    pub fn cpu_limit_removal(&self) -> Option<String> {
        self.find(|setting| (setting == Setting::RemovesCpuLimit(true)).then_some(())).map(|((), credit)| credit)
    }

    pub fn memory_limits(&self) -> Option<(MemoryLimits, String)> {
        self.find(|setting| if let Setting::MemoryLimits(policy) = setting { Some(policy) } else { None })
    }
}
