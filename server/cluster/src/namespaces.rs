use wildmatch::WildMatch;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Namespaces")]
pub struct NamespaceFilter {
    /// Look only at these namespaces; `*` and `?` are wildcards
    #[arg(
        short, long = "namespace", env = "PLIMSOLL_NAMESPACE", value_name = "NAME", value_delimiter = ',',
        value_parser = pattern
    )]
    namespaces: Vec<String>,
    /// Leave out these namespaces; `*` and `?` are wildcards
    #[arg(
        long = "exclude-namespace", env = "PLIMSOLL_EXCLUDE_NAMESPACE", value_name = "NAME", value_delimiter = ',',
        value_parser = pattern
    )]
    excluded: Vec<String>,
}

fn pattern(text: &str) -> Result<String, String> {
    let pattern = text.trim().to_ascii_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-*?".contains(c);
    if (1..=63).contains(&pattern.len()) && pattern.chars().all(allowed) {
        Ok(pattern)
    } else {
        Err("write a namespace's name, or a pattern with * or ?, such as team-*".into())
    }
}

impl NamespaceFilter {
    /// Objects that have no namespace are always allowed.
    pub fn allows(&self, namespace: &str) -> bool {
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(namespace));
        namespace.is_empty() || ((self.namespaces.is_empty() || listed(&self.namespaces)) && !listed(&self.excluded))
    }

    /// Fails on the first `--namespace` that matches none of `names`.
    pub fn ensure_matched<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> anyhow::Result<()> {
        for pattern in self.namespaces.iter().filter(|pattern| *pattern != "*") {
            let matcher = WildMatch::new(pattern);
            anyhow::ensure!(names.clone().any(|name| matcher.matches(name)), "--namespace {pattern} matches nothing");
        }
        Ok(())
    }

    pub fn names_any(&self) -> bool {
        !self.namespaces.is_empty()
    }

    pub fn is_partial(&self) -> bool {
        !self.excluded.is_empty()
            || !(self.namespaces.is_empty() || self.namespaces.iter().any(|pattern| pattern == "*"))
    }

    /// What to watch: each namespace where all are named in full, which needs no cluster-wide rights, or else `None`.
    pub fn scopes(&self) -> Vec<Option<String>> {
        if self.namespaces.is_empty() || self.namespaces.iter().any(|pattern| pattern.contains(['*', '?'])) {
            vec![None]
        } else {
            self.namespaces.iter().cloned().map(Some).collect()
        }
    }
}
