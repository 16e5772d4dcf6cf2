//! Works out who is asking, and turns away requests from nobody.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, AsHeaderName};
use axum::response::{IntoResponse, Redirect, Response};
use plimsoll_common::{internal, random};
use plimsoll_model::{AppError, AppResult, AuthMode, Caller};
use plimsoll_store::{Batch, audit};
use serde::{Deserialize, Serialize};
use tower_sessions::cookie::SameSite;
use tower_sessions::cookie::time::{Duration, OffsetDateTime};
use tower_sessions::{Expiry, Session, SessionManagerLayer};

use super::accounts::StoredAccount;
use super::sessions::Sessions;
use super::{AccessService, oidc, tokens};

const SIGNED_IN: &str = "signed-in";
const SESSION_HOURS: i64 = 12;

#[derive(Serialize, Deserialize)]
struct SignedIn {
    name: String,
    stamp: String,
    /// Unix seconds. A session's own expiry would move with each save.
    until: i64,
}

pub fn values(headers: &HeaderMap, name: impl AsHeaderName) -> impl DoubleEndedIterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok())
}

impl AccessService {
    pub fn session_layer(&self) -> SessionManagerLayer<Sessions> {
        SessionManagerLayer::new(Sessions { store: self.store.clone(), clock: self.clock.clone() })
            .with_name("plimsoll")
            .with_path(if self.base.is_empty() { "/".to_owned() } else { self.base.clone() })
            // Strict would drop the cookie on the way back from the provider, and from links in chat.
            .with_same_site(SameSite::Lax)
            .with_secure(self.options.origin().starts_with("https:"))
            .with_expiry(Expiry::OnInactivity(Duration::minutes(15)))
    }

    pub async fn sign_in(&self, session: &Session, account: &StoredAccount) -> AppResult<()> {
        let until = self.clock.now() + SESSION_HOURS * 3600;
        session.cycle_id().await.map_err(internal)?;
        let signed_in = SignedIn { name: account.name.clone(), stamp: account.stamp.clone(), until };
        session.insert(SIGNED_IN, signed_in).await.map_err(internal)?;
        session.set_expiry(Some(Expiry::AtDateTime(OffsetDateTime::from_unix_timestamp(until).map_err(internal)?)));
        let entry = audit::entry(&self.clock, &self.caller_of(account), "account.signed-in", &account.name);
        self.store.commit(Batch::default().audit(entry)).await.map(drop).map_err(internal)
    }

    /// Goes to `next` only if it is a path of this site.
    pub fn onward(&self, next: &str) -> Response {
        let home = format!("{}/", self.base);
        let is_own = next.starts_with(&home)
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        Redirect::to(if is_own { next } else { &home }).into_response()
    }

    pub async fn check_setup_code(&self, code: &str) -> AppResult<()> {
        let is_right = self.setup_code.as_deref().map(random::digest) == Some(random::digest(code));
        match is_right && self.stored_accounts().await?.is_empty() {
            true => Ok(()),
            false => Err(AppError::Forbidden("This set-up link is used up, or from an earlier start.".into())),
        }
    }

    pub fn provider(&self) -> AppResult<&oidc::Provider> {
        self.provider.as_deref().ok_or_else(|| AppError::NotFound("Single sign-on is not set up.".into()))
    }

    /// The nearest address that is not a trusted proxy's.
    pub fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let forwarded = values(headers, "x-forwarded-for").flat_map(|list| list.split(',')).rev();
        let mut hops = [peer].into_iter().chain(forwarded.map_while(|hop| hop.trim().parse().ok()));
        hops.find(|&hop| !self.options.trusts(hop)).unwrap_or(peer)
    }

    pub async fn caller(&self, peer: IpAddr, headers: &HeaderMap, session: &Session) -> AppResult<Option<Caller>> {
        let mut bearers = values(headers, AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let token = bearers.find(|(scheme, secret)| {
            scheme.eq_ignore_ascii_case("bearer") && secret.trim().starts_with(tokens::PREFIX)
        });
        let account = match (self.options.mode(), token) {
            (AuthMode::None, _) => return Ok(Some(Caller::admin("anonymous"))),
            (_, Some((_, secret))) => return self.bearer(secret.trim()).await.map(Some),
            (AuthMode::Proxy, None) => {
                // Two names mean that the proxy added its own to one that the client sent.
                let names: Vec<_> = values(headers, &self.options.proxy_user_header).collect();
                let ([name], true) = (&names[..], self.options.trusts(peer)) else { return Ok(None) };
                let listed = values(headers, &self.options.proxy_groups_header).flat_map(|list| list.split(','));
                let groups = listed.map(|group| group.trim().to_owned()).collect();
                if name.trim().is_empty() { None } else { Some(self.recognise(name, groups).await?) }
            }
            (AuthMode::Local | AuthMode::Oidc, None) => {
                let signed_in = session.get::<SignedIn>(SIGNED_IN).await.map_err(internal)?;
                let Some(other) = signed_in.filter(|signed_in| signed_in.until > self.clock.now()) else {
                    return Ok(None);
                };
                let is_bound =
                    |account: &StoredAccount| account.provider == AuthMode::Local || account.subject.is_some();
                self.account(&other.name).await?.filter(|account| account.stamp == other.stamp && is_bound(account))
            }
        };
        Ok(account.map(|account| self.caller_of(&account)))
    }
}
