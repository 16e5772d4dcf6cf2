//! Who may do what, and where.

use std::fmt;
use std::str::FromStr;

use crate::{ClusterRef, Moment, is_cluster_name, keyed_enum, records};

keyed_enum! {
    /// Each role includes those before it.
    Role {
        Viewer = ("viewer", "Viewer"),
        Proposer = ("proposer", "Proposer"),
        Approver = ("approver", "Approver"),
        Admin = ("admin", "Admin"),
    }
}

keyed_enum! {
    AuthMode {
        None = ("none", "No sign-in"),
        Local = ("local", "Local accounts"),
        Oidc = ("oidc", "Single sign-on"),
        Proxy = ("proxy", "Trusted proxy"),
    }
}

/// A role in some namespaces, written `approver:shop,team-*`. A bare role holds in all of them. It holds in the default
/// cluster alone, unless it ends in `@east,west` or `@*`.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grant {
    pub role: Role,
    /// Names, prefixes that end in `*`, and `team=NAME` for those that are labelled as a team's.
    pub namespaces: Vec<String>,
    /// Names, or `*` alone. Empty for the default cluster.
    pub clusters: Vec<String>,
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for Grant {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
        text.examples(["viewer", "approver:shop,team-*", "approver@staging"]).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for Grant {}

const TEAM: &str = "team=";

/// Whether `pattern` takes in everything that `other`, a name or another pattern, does.
fn covers(pattern: &str, other: &str) -> bool {
    pattern == other
        || pattern
            .strip_suffix('*')
            .is_some_and(|prefix| prefix.is_empty() || (other.starts_with(prefix) && !other.starts_with(TEAM)))
}

impl Grant {
    pub fn everywhere(role: Role) -> Self {
        Self::in_namespaces(role, vec!["*".into()])
    }

    pub fn in_namespaces(role: Role, namespaces: Vec<String>) -> Self {
        Self { role, namespaces, clusters: Vec::new() }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|pattern| covers(pattern, namespace))
    }

    pub fn teams(&self) -> impl Iterator<Item = &str> {
        self.namespaces.iter().filter_map(|pattern| pattern.strip_prefix(TEAM))
    }

    /// The same role in its teams' namespaces. It holds in `cluster` alone, since those differ between clusters.
    pub fn for_teams(&self, cluster: &ClusterRef, namespaces_of: impl Fn(&str) -> Vec<String>) -> Option<Self> {
        let namespaces: Vec<_> = self.teams().filter(|_| self.holds_in(cluster)).flat_map(namespaces_of).collect();
        (!namespaces.is_empty()).then(|| Self { role: self.role, namespaces, clusters: vec![cluster.name.clone()] })
    }

    fn is_in_all_clusters(&self) -> bool {
        self.clusters == ["*"]
    }

    fn holds_in(&self, cluster: &ClusterRef) -> bool {
        let is_named = self.clusters.contains(&cluster.name);
        is_named || self.is_in_all_clusters() || (self.clusters.is_empty() && cluster.is_default)
    }

    fn shared_clusters(&self, other: &Self, default: &str) -> Option<Vec<String>> {
        if other.is_in_all_clusters() || self.clusters == other.clusters {
            return Some(self.clusters.clone());
        }
        if self.is_in_all_clusters() {
            return Some(other.clusters.clone());
        }
        let [mut own, others] = [self, other]
            .map(|grant| if grant.clusters.is_empty() { vec![default.to_owned()] } else { grant.clusters.clone() });
        own.retain(|name| others.contains(name));
        (!own.is_empty()).then_some(own)
    }

    /// What both grants allow. `default` is the default cluster's name.
    pub fn within(&self, other: &Self, default: &str) -> Option<Self> {
        let clusters = self.shared_clusters(other, default)?;
        let pairs = self.namespaces.iter().flat_map(|a| other.namespaces.iter().map(move |b| (a, b)));
        let narrower = pairs.filter_map(|(a, b)| if covers(a, b) { Some(b) } else { covers(b, a).then_some(a) });
        let namespaces: Vec<_> = narrower.cloned().collect();
        (!namespaces.is_empty()).then(|| Self { role: self.role.min(other.role), namespaces, clusters })
    }

    /// Reads grants that are separated by semicolons or line breaks.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        text.split([';', '\n']).filter(|part| !part.trim().is_empty()).map(str::parse).collect()
    }

    pub fn write_list(grants: &[Self]) -> String {
        grants.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, clusters) = match text.split_once('@') {
            Some((rest, list)) => (rest, cluster_list(list)?),
            None => (text, Vec::new()),
        };
        let (role, list) = text.split_once(':').unwrap_or((text, "*"));
        let namespaces: Vec<_> =
            list.split([',', ' ', '\r']).filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect();
        let is_valid = |pattern: &&String| {
            let (stem, signs) = match pattern.strip_prefix(TEAM).filter(|team| !team.is_empty()) {
                Some(team) => (team, "-_."),
                None => (pattern.strip_suffix('*').unwrap_or(pattern), "-"),
            };
            stem.len() <= 63 && stem.chars().all(|sign| sign.is_ascii_alphanumeric() || signs.contains(sign))
        };
        match namespaces.iter().find(|pattern| !is_valid(pattern)) {
            Some(bad) => Err(format!("{bad:?} is not a namespace, or a prefix such as team-*, or team=NAME")),
            None if namespaces.is_empty() => Err(format!("{text:?} names no namespace: leave out the colon for all")),
            None => Ok(Self { role: role.parse()?, namespaces, clusters }),
        }
    }
}

fn cluster_list(text: &str) -> Result<Vec<String>, String> {
    let names: Vec<_> = text.split([',', ' ', '\r']).filter(|name| !name.is_empty()).map(str::to_lowercase).collect();
    match names.iter().find(|name| !is_cluster_name(name)) {
        _ if names == ["*"] => Ok(names),
        Some(bad) => Err(format!("{bad:?} is not a cluster's name: write ROLE:NAMESPACES@CLUSTERS, or @* for all")),
        None if names.is_empty() => Err("no cluster follows the @: leave it out for the default one".into()),
        None => Ok(names),
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.namespaces.join(",").as_str() {
            "*" => formatter.write_str(self.role.key()),
            list => write!(formatter, "{}:{list}", self.role.key()),
        }?;
        if self.clusters.is_empty() { Ok(()) } else { write!(formatter, "@{}", self.clusters.join(",")) }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

records! {
    /// Whoever a request is made for.
    pub struct Caller {
        pub name: String,
        pub grants: Vec<Grant>,
        /// The name of the API token, if the request came with one.
        pub token: Option<String>,
        /// The cluster that the request is about, in which a grant must hold to count. Without one, all count.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cluster: Option<ClusterRef>,
    }

    /// The caller, and how this instance is set up for them.
    pub struct Viewer {
        #[serde(flatten)]
        pub caller: Caller,
        pub auth: AuthMode,
        pub read_only: bool,
        pub policy: Policy,
    }

    #[derive(Copy, Default)]
    #[serde(deny_unknown_fields)]
    pub struct Policy {
        /// Whether authors may approve their own changes.
        pub self_approval: bool,
        /// Whether a report may be opened without an account.
        pub public_reports: bool,
    }

    pub struct Account {
        pub name: String,
        pub grants: Vec<Grant>,
        pub created_at: Moment,
    }

    #[serde(deny_unknown_fields)]
    pub struct AccountEdit {
        pub grants: Vec<Grant>,
        /// Needed for a new account. Setting it signs the account out everywhere.
        pub password: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    pub struct PasswordChange {
        pub current: String,
        pub new: String,
    }

    pub struct Token {
        pub id: String,
        pub name: String,
        pub owner: String,
        /// The most that it may do. It never does more than its owner may at the time.
        pub grant: Grant,
        pub created_at: Moment,
        pub expires_at: Moment,
    }

    #[serde(deny_unknown_fields)]
    pub struct TokenRequest {
        pub name: String,
        pub grant: Grant,
        /// From 1 to 366.
        pub days: u32,
    }

    pub struct IssuedToken {
        #[serde(flatten)]
        pub token: Token,
        /// Shown only this once.
        pub secret: String,
    }
}

impl Caller {
    /// Someone who may do everything: any visitor when there is no sign-in, and Plimsoll itself.
    pub fn admin(name: &str) -> Self {
        Self { name: name.into(), grants: vec![Grant::everywhere(Role::Admin)], token: None, cluster: None }
    }

    /// The same person, asking about another cluster.
    pub fn in_cluster(&self, cluster: &ClusterRef) -> Self {
        Self { cluster: self.cluster.as_ref().map(|_| cluster.clone()), ..self.clone() }
    }

    /// Whoever manages accounts can give any role, so an admin of named clusters must not.
    pub fn manages_accounts(&self) -> bool {
        self.grants.iter().any(|grant| {
            let is_of_install = grant.clusters.is_empty() || grant.is_in_all_clusters();
            is_of_install && grant.role == Role::Admin && grant.namespaces.iter().any(|pattern| pattern == "*")
        })
    }

    /// The namespaces and prefixes where the caller has `role`.
    pub fn scope(&self, role: Role) -> impl Iterator<Item = &String> {
        let holds_here = |grant: &Grant| self.cluster.as_ref().is_none_or(|cluster| grant.holds_in(cluster));
        self.grants
            .iter()
            .filter(move |grant| grant.role >= role && holds_here(grant))
            .flat_map(|grant| &grant.namespaces)
    }

    pub fn can(&self, role: Role, namespace: &str) -> bool {
        self.scope(role).any(|pattern| covers(pattern, namespace))
    }

    pub fn can_in_all(&self, role: Role, namespaces: &[String]) -> bool {
        self.can_somewhere(role) && namespaces.iter().all(|namespace| self.can(role, namespace))
    }

    pub fn can_everywhere(&self, role: Role) -> bool {
        self.can(role, "*")
    }

    pub fn can_somewhere(&self, role: Role) -> bool {
        self.scope(role).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(text: &str) -> Grant {
        text.parse().unwrap()
    }

    #[test]
    fn grants_are_read_as_people_type_them() {
        let grants = Grant::parse_list(" Approver: Shop, team-*\r\n\r\nviewer;").unwrap();
        assert_eq!(Grant::write_list(&grants), "approver:shop,team-*; viewer");
        for text in ["owner", "viewer:", "viewer:a*b", "viewer:%", "viewer:shop admin:x"] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_role_holds_only_where_it_was_granted() {
        let caller = Caller { grants: vec![grant("approver:shop"), grant("viewer:team-*")], ..Caller::admin("ana") };
        assert!(caller.can(Role::Proposer, "shop") && caller.can(Role::Viewer, "team-a"));
        assert!(!caller.can(Role::Proposer, "team-a") && !caller.can(Role::Viewer, "shop-2"));
        assert!(!caller.can_everywhere(Role::Viewer) && !caller.can_somewhere(Role::Admin));
    }

    #[test]
    fn two_grants_meet_at_the_lower_role_and_the_narrower_scope() {
        for (own, other, shared) in [
            ("admin:team-*,shop", "viewer:team-a*,x", Some("viewer:team-a*")),
            ("proposer:shop", "admin", Some("proposer:shop")),
            ("admin:shop", "admin:staging", None),
            ("admin@*", "viewer", Some("viewer")),
            ("admin", "admin@*", Some("admin")),
            ("admin", "admin@west", None),
            ("admin@east,west", "admin", Some("admin@east")),
            ("approver@west,north", "admin@east,west", Some("approver@west")),
        ] {
            assert_eq!(grant(own).within(&grant(other), "east"), shared.map(grant), "{own} and {other}");
        }
    }

    #[test]
    fn a_teams_role_reaches_its_namespaces_in_one_cluster_and_no_prefix_stands_for_it() {
        let [east, west] = ["east", "west"].map(|name| ClusterRef { name: name.into(), is_default: name == "east" });
        let namespaces_of = |team: &str| vec![format!("{team}-prod")];
        let of_team = grant("approver:Team=Shop");
        assert_eq!(of_team.for_teams(&east, namespaces_of), Some(grant("approver:shop-prod@east")));
        assert_eq!(of_team.for_teams(&west, namespaces_of), None);
        assert_eq!(grant("admin:t*").within(&of_team, "east"), None);
        assert_eq!(grant("admin").within(&of_team, "east"), Some(of_team));
        assert!(["viewer:team=", "viewer:team=a*"].iter().all(|text| text.parse::<Grant>().is_err()));
    }

    #[test]
    fn a_grant_holds_in_the_default_cluster_alone_unless_it_names_others() {
        let reach = |text: &str| {
            let holder = |name: &str| Caller {
                grants: vec![grant(text)],
                cluster: Some(ClusterRef { name: name.into(), is_default: name == "east" }),
                ..Caller::admin("ana")
            };
            (["east", "west"].map(|name| holder(name).can(Role::Approver, "shop")), holder("west").manages_accounts())
        };
        assert_eq!(reach("admin"), ([true, false], true));
        assert_eq!(reach("admin@east"), ([true, false], false));
        assert_eq!(reach("Approver: shop @ West"), ([false, true], false));
        assert_eq!(reach("admin@*"), ([true, true], true));
        for text in ["viewer@", "viewer@east:shop", "viewer@east,*", "viewer@e*"] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}
