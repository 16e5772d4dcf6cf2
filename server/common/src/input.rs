//! Checks that every service makes on what it is given.

use std::net::{SocketAddr, ToSocketAddrs};

use plimsoll_model::{AppError, AppResult, Caller, Reason, Role};
use url::{Host, Url};

use crate::clock::DAY_SECONDS;

pub fn require(caller: &Caller, role: Role, namespace: &str) -> AppResult<()> {
    let place = if namespace == "*" { "all namespaces".to_owned() } else { format!("namespace {namespace}") };
    match caller.can(role, namespace) {
        true => Ok(()),
        false => Err(Reason::RoleMissing.refuses(format!("This needs the {} role in {place}.", role.key()))),
    }
}

pub fn require_everywhere(caller: &Caller, role: Role) -> AppResult<()> {
    require(caller, role, "*")
}

pub fn require_somewhere(caller: &Caller, role: Role) -> AppResult<()> {
    match caller.can_somewhere(role) {
        true => Ok(()),
        false => Err(Reason::RoleMissing.refuses(format!("This needs the {} role in some namespace.", role.key()))),
    }
}

/// Trimmed text of at most `most` characters, with no control characters but line breaks and tabs.
pub fn text(what: &str, text: &str, most: usize) -> AppResult<String> {
    let text = text.trim().replace("\r\n", "\n");
    if text.chars().count() > most {
        return Err(AppError::Invalid(format!("The {what} is longer than {most} characters.")));
    }
    if text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
        return Err(AppError::Invalid(format!("The {what} has a control character in it.")));
    }
    Ok(text)
}

/// A name: one line that is not empty.
pub fn line(what: &str, typed: &str, most: usize) -> AppResult<String> {
    match text(what, typed, most)? {
        line if line.is_empty() || line.contains(char::is_control) => {
            Err(AppError::Invalid(format!("The {what} must be one line, and not empty.")))
        }
        line => Ok(line),
    }
}

/// A title on one line, or `None` if there is none.
pub fn title(title: Option<&str>) -> AppResult<Option<String>> {
    let words = text("title", title.unwrap_or_default(), 200)?.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Some(words).filter(|words| !words.is_empty()))
}

/// Namespaces, and prefixes that end in `*`, however they are separated.
pub fn patterns(typed: &[String]) -> AppResult<Vec<String>> {
    let joined = text("list of namespaces", &typed.join(" "), 4_000)?.to_lowercase();
    let names: Vec<String> = joined
        .split([' ', ',', ';', '\n', '\r', '\t'])
        .filter(|pattern| !pattern.is_empty())
        .map(String::from)
        .collect();
    let is_odd =
        |name: &&String| !name.strip_suffix('*').unwrap_or(name).chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match names.iter().find(is_odd) {
        Some(name) => Err(AppError::Invalid(format!("{name:?} is neither a namespace nor a prefix that ends in *."))),
        None => Ok(names),
    }
}

/// The one of `known` that `typed` is most like, as a question to end an error with.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let nearest = similar::get_close_matches(&*typed.to_lowercase(), &known, 1, 0.6);
    nearest.first().map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}

/// How long a token or a report lasts, in seconds.
pub fn lifetime(days: u32) -> AppResult<i64> {
    match days {
        1..=366 => Ok(i64::from(days) * DAY_SECONDS),
        _ => Err(AppError::invalid("days", "It must expire after 1 to 366 days.")),
    }
}

pub fn yaml(what: &str, typed: &str) -> AppResult<serde_json::Value> {
    text(what, typed, 64 << 10)?;
    serde_saphyr::from_str(typed).map_err(|cause| AppError::Invalid(format!("The {what} cannot be read: {cause}")))
}

/// A file of settings. An error leaves out the lines around the fault, which may hold a secret.
pub fn settings<T: serde::de::DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    serde_saphyr::from_str(text).map_err(|cause| {
        anyhow::anyhow!("{}", cause.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Takes `127.0.0.1:8080`, `localhost:8080`, `8080` for loopback, and `:8080` for every interface.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = match text.trim() {
        port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
        port if port.starts_with(':') => format!("0.0.0.0{port}"),
        whole => whole.to_owned(),
    };
    let addresses = text.to_socket_addrs().map_err(|cause| format!("{cause}; write it as 127.0.0.1:8080"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that name has no address".into())
}

/// A webhook makes Plimsoll call into its own network, so it is for admins and for the hosts that they name.
pub fn require_webhook(address: &str, caller: &Caller, hosts: &[String]) -> AppResult<()> {
    let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| AppError::Invalid("The webhook must be an http or https address.".into()))?;
    let is_listed = hosts.iter().any(|host| url.host_str().is_some_and(|name| name.eq_ignore_ascii_case(host.trim())));
    match url.host() {
        Some(Host::Ipv4(ip)) if ip.is_link_local() => {
            Err(AppError::Invalid("A link-local address is no webhook.".into()))
        }
        _ if is_listed || caller.can_everywhere(Role::Admin) => Ok(()),
        _ => Err(AppError::Forbidden("Only an admin may name a webhook, unless its host is in --webhook-host.".into())),
    }
}
