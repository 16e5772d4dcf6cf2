//! A repository's address, and the other ways in which Git spells it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use url::Url;

/// As a browser shows it.
#[derive(Clone)]
pub struct RepositoryUrl(Url);

fn plain_path(url: &Url) -> &str {
    url.path().trim_matches('/').trim_end_matches(".git")
}

impl FromStr for RepositoryUrl {
    type Err = anyhow::Error;

    /// An error does not repeat the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context("its url must be the http or https address of the repository's page")?;
        let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        ensure!(is_bare, "its url must hold no credentials and no query: name a tokenFile");
        let path = plain_path(&url).to_owned();
        ensure!(path.contains('/'), "its url must end in the owner and the repository's name");
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl fmt::Display for RepositoryUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Also takes `git@host:owner/name.git`, and an address with no scheme.
fn parse_remote(remote: &str) -> Option<Url> {
    let remote = remote.trim();
    let whole =
        if remote.contains("://") { remote.to_owned() } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
    Url::parse(&whole).ok()
}

impl RepositoryUrl {
    /// The host and the path of a Git remote, which leaves out any credentials in it.
    pub fn name_of(remote: &str) -> String {
        let name = parse_remote(remote).and_then(|url| Some(format!("{}/{}", url.host_str()?, plain_path(&url))));
        name.unwrap_or_else(|| "an address that cannot be read".into())
    }

    /// Whether Git's `remote` is this repository. SSH has a port of its own.
    pub fn is(&self, remote: &str) -> bool {
        let has_port = parse_remote(remote).is_some_and(|url| url.scheme() == "ssh" || url.port() == self.0.port());
        has_port && Self::name_of(remote).eq_ignore_ascii_case(&Self::name_of(self.0.as_str()))
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    pub(super) fn path(&self) -> &str {
        plain_path(&self.0)
    }

    /// What the forge is served under, the owner, and the name.
    pub(super) fn parts(&self) -> [&str; 3] {
        let (above, name) = self.path().rsplit_once('/').unwrap_or_default();
        let (prefix, owner) = above.rsplit_once('/').unwrap_or(("", above));
        [prefix, owner, name]
    }

    pub(super) fn owner(&self) -> &str {
        self.parts()[1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_known_however_git_spells_it() {
        let url: RepositoryUrl = " https://git.example.com/Shop/deploy.git/ ".parse().unwrap();
        assert_eq!(url.to_string(), "https://git.example.com/Shop/deploy");
        for same in [
            "git@git.example.com:shop/deploy.git",
            "ssh://git@git.example.com:2222/shop/deploy",
            "https://user:secret@GIT.example.com/shop/deploy/",
        ] {
            assert!(url.is(same), "{same}");
            assert!(!RepositoryUrl::name_of(same).contains("secret"));
        }
        for other in ["https://git.example.com/shop/deploy2", "https://git.example.com:8443/shop/deploy", ""] {
            assert!(!url.is(other), "{other}");
        }
        let refusal = "https://user:secret@git.example.com/a/b".parse::<RepositoryUrl>().err().unwrap().to_string();
        assert!(refusal.contains("no credentials") && !refusal.contains("secret"));
    }
}
