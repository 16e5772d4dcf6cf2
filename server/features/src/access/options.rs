use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use axum::http::HeaderName;
use ipnet::IpNet;
use plimsoll_model::{AuthMode, Grant};
use url::Url;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Sign-in")]
pub struct AccessOptions {
    /// none, local, oidc or proxy. `none` admits everyone. Left out, `serve` stays on loopback and prints a link with a
    /// token
    #[arg(long, env = "PLIMSOLL_AUTH", value_name = "MODE", value_parser = AuthMode::from_str)]
    pub auth: Option<AuthMode>,
    /// Set by a `serve` with no `--auth`.
    #[arg(skip)]
    pub needs_link: bool,
    /// Set by `--clusters`. The first admin is then one in every cluster.
    #[arg(skip)]
    pub is_fleet: bool,
    /// Create the account `admin` with the password in this file, if there is no account yet
    #[arg(long, env = "PLIMSOLL_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    pub admin_password_file: Option<PathBuf>,
    /// Give a group a role, as in sre=approver or shop=proposer:shop,shop-*@staging. The group * is everyone signed in
    #[arg(
        long, env = "PLIMSOLL_GROUP_ROLE", value_name = "GROUP=ROLE", value_delimiter = ';', value_parser = group_role
    )]
    pub group_role: Vec<(String, Grant)>,
    /// The OpenID Connect provider, exactly as its tokens name it
    #[arg(long, env = "PLIMSOLL_OIDC_ISSUER", value_name = "URL")]
    pub oidc_issuer: Option<String>,
    /// The name that Plimsoll is registered under there
    #[arg(long, env = "PLIMSOLL_OIDC_CLIENT_ID", value_name = "ID")]
    pub oidc_client_id: Option<String>,
    /// Leave it out for a public client
    #[arg(long, env = "PLIMSOLL_OIDC_CLIENT_SECRET_FILE", value_name = "FILE")]
    pub oidc_client_secret_file: Option<PathBuf>,
    /// Scopes besides `openid`
    #[arg(
        long,
        env = "PLIMSOLL_OIDC_SCOPE",
        value_name = "SCOPE",
        value_delimiter = ',',
        default_value = "email,profile"
    )]
    pub oidc_scope: Vec<String>,
    /// The claim that names a person. Users must not be able to choose its value
    #[arg(long, env = "PLIMSOLL_OIDC_NAME_CLAIM", value_name = "CLAIM", default_value = "email")]
    pub oidc_name_claim: String,
    /// The claim that lists groups; a.b reaches into an object
    #[arg(long, env = "PLIMSOLL_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// Believe the identity and X-Forwarded-For headers of requests from this address or network
    #[arg(long, env = "PLIMSOLL_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    pub trusted_proxy: Vec<IpNet>,
    /// The header in which the proxy names a person
    #[arg(long, env = "PLIMSOLL_PROXY_USER_HEADER", value_name = "HEADER", default_value = "X-Forwarded-User")]
    pub proxy_user_header: HeaderName,
    /// Its groups are separated by commas
    #[arg(long, env = "PLIMSOLL_PROXY_GROUPS_HEADER", value_name = "HEADER", default_value = "X-Forwarded-Groups")]
    pub proxy_groups_header: HeaderName,
    /// The address that browsers use, such as https://plimsoll.example.com. https makes the cookie Secure
    #[arg(long, env = "PLIMSOLL_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    pub public_url: Option<Url>,
}

impl AccessOptions {
    pub fn mode(&self) -> AuthMode {
        self.auth.unwrap_or(AuthMode::None)
    }

    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxy.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    pub fn grants_of(&self, groups: &[String]) -> Vec<Grant> {
        let held = self.group_role.iter().filter(|(group, _)| group == "*" || groups.contains(group));
        held.map(|(_, grant)| grant.clone()).collect()
    }

    /// The scheme and host of links, or nothing if they are not known.
    pub fn origin(&self) -> String {
        self.public_url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }
}

/// A group's own name may hold `=`, as an LDAP name does.
fn group_role(text: &str) -> Result<(String, Grant), String> {
    let (group, grant) = text.rsplit_once('=').ok_or("write it as GROUP=ROLE, or GROUP=ROLE:NAMESPACE,…")?;
    Ok((group.trim().to_owned(), grant.parse()?))
}

fn network(text: &str) -> Result<IpNet, String> {
    let single = || text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(|_| single()).map_err(|_| "write an address, or a network such as 10.0.0.0/24".into())
}

fn public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write it as https://plimsoll.example.com".into())
}
