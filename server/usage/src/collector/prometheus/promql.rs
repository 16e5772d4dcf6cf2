//! Builds PromQL so that names from users and from the cluster stay text.

use std::fmt;
use std::str::FromStr;

pub const CPU: &str = "container_cpu_usage_seconds_total";
pub const MEMORY: &str = "container_memory_working_set_bytes";
pub const RSS: &str = "container_memory_rss";
pub const THROTTLED_PERIODS: &str = "container_cpu_cfs_throttled_periods_total";
pub const PERIODS: &str = "container_cpu_cfs_periods_total";

#[derive(Debug, Clone, PartialEq)]
pub struct Matcher {
    pub(super) label: String,
    pub(super) operator: &'static str,
    pub(super) value: String,
}

impl Matcher {
    pub fn is(label: &str, value: &str) -> Self {
        Self { label: label.into(), operator: "=", value: value.into() }
    }

    pub fn is_not(label: &str, value: &str) -> Self {
        Self { operator: "!=", ..Self::is(label, value) }
    }

    /// For a word whose letter case some stores change.
    pub fn in_any_case(label: &str, word: &str, is_wanted: bool) -> Self {
        let spellings = [word.to_owned(), word.to_lowercase(), word.to_uppercase()];
        Self { operator: if is_wanted { "=~" } else { "!~" }, ..Self::one_of(label, &spellings) }
    }

    pub fn none_of(label: &str, values: &[&str]) -> Self {
        Self { operator: "!~", ..Self::one_of(label, values) }
    }

    pub fn one_of(label: &str, values: &[impl AsRef<str>]) -> Self {
        let escape = |c: char| (c.is_ascii_punctuation() && !"-_".contains(c)).then_some('\\').into_iter().chain([c]);
        let literals: Vec<String> =
            values.iter().map(|value| value.as_ref().chars().flat_map(escape).collect()).collect();
        Self { operator: "=~", ..Self::is(label, &literals.join("|")) }
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // A JSON string is a valid PromQL string.
        write!(formatter, "{}{}{}", self.label, self.operator, serde_json::Value::from(self.value.as_str()))
    }
}

impl FromStr for Matcher {
    type Err = String;

    /// Takes `cluster=prod`, `cluster="prod"` and `{cluster=~'prod.*'}`.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches('{').trim_end_matches('}');
        let (label, rest) = text.split_at(text.find(['=', '!']).unwrap_or(text.len()));
        let operator = ["=~", "!~", "!=", "="].into_iter().find(|operator| rest.starts_with(operator));
        let operator = operator.ok_or("write it as label=value, such as cluster=prod")?;
        let value = rest[operator.len()..].trim();
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Ok(Self { label: label_name(label)?, operator, value: unquoted.unwrap_or(value).to_owned() })
    }
}

pub fn label_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let valid =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if valid { Ok(name.to_owned()) } else { Err(format!("{name:?} is not a label name")) }
}

pub fn selector<'a>(metric: &str, matchers: impl IntoIterator<Item = &'a Matcher>) -> String {
    format!("{metric}{{{}}}", matchers.into_iter().map(Matcher::to_string).collect::<Vec<_>>().join(","))
}

pub struct Selector {
    pub metric: String,
    pub matchers: Vec<Matcher>,
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&selector(&self.metric, &self.matchers))
    }
}

/// The labels that name a container. No other label is relied on.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

impl Identity {
    /// Leaves out pod-level cgroups and sandboxes, which would count usage twice.
    pub fn real_containers(&self) -> [Matcher; 2] {
        [Matcher::is_not(&self.container, ""), Matcher::is_not(&self.container, "POD")]
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, {}, {}", self.namespace, self.pod, self.container)
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = text.split(',').map(label_name).collect::<Result<Vec<_>, _>>()?;
        let [namespace, pod, container] =
            names.try_into().map_err(|_| "name three labels, such as namespace,pod,container")?;
        Ok(Self { namespace, pod, container })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matchers_are_read_as_people_type_them() {
        for typed in ["cluster=prod", " cluster = \"prod\"", "{cluster='prod'}"] {
            assert_eq!(typed.parse::<Matcher>().unwrap().to_string(), r#"cluster="prod""#);
        }
        assert!(["prod", "=prod", "a-b=c"].iter().all(|typed| typed.parse::<Matcher>().is_err()));
    }

    #[test]
    fn values_stay_text() {
        assert_eq!(r#"a=x"} or up{b="y"#.parse::<Matcher>().unwrap().to_string(), r#"a="x\"} or up{b=\"y""#);
        assert_eq!(Matcher::one_of("pod", &["a.b-1", "c|d"]).to_string(), r#"pod=~"a\\.b-1|c\\|d""#);
    }
}
