//! Sign-in, accounts, tokens and the approval policy. docs/access.md describes them.

mod accounts;
pub mod identity;
pub mod link;
mod namesakes;
pub mod oidc;
mod options;
pub mod secrets;
mod sessions;
mod subjects;
mod throttle;
mod tokens;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
pub use namesakes::disown_namesakes;
pub use options::AccessOptions;
use plimsoll_common::clock::Clock;
use plimsoll_common::{input, internal, random};
use plimsoll_model::services::Access;
use plimsoll_model::{
    Account, AccountEdit, AppError, AppResult, AuditEntry, AuthMode, Caller, ClusterRef, Expected, Grant, IssuedToken,
    PasswordChange, Policy, Reason, Role, Token, TokenRequest, Viewer,
};
use plimsoll_store::{Batch, Store, audit};
use plimsoll_usage::Instance;
use tokio::sync::Mutex;

/// The install's accounts and sign-in, as one of its clusters sees them.
#[derive(Clone)]
pub struct AccessService {
    /// The default cluster's, which holds the accounts.
    store: Store,
    default_cluster: String,
    clock: Clock,
    pub options: AccessOptions,
    /// The install's base path.
    pub base: String,
    seat: Seat,
    /// That cluster's, once it runs. It says which namespaces are a team's.
    instance: Option<Arc<Instance>>,
    provider: Option<Arc<oidc::Provider>>,
    throttle: Arc<throttle::Throttle>,
    /// Held while accounts change, so that two edits cannot each remove the other's admin.
    account_edits: Arc<Mutex<()>>,
    /// Lets whoever can read the log create the first admin.
    setup_code: Option<String>,
    link: Option<Arc<link::Link>>,
}

/// The cluster that requests are about.
#[derive(Clone)]
pub struct Seat {
    pub name: String,
    /// It holds the cluster's policy.
    pub store: Store,
    pub read_only: bool,
}

fn read_secret(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

impl AccessService {
    /// `seat` is the default cluster.
    pub async fn open(seat: Seat, clock: Clock, options: AccessOptions, base: String) -> Result<Self> {
        let mode = options.mode();
        if matches!(mode, AuthMode::Oidc | AuthMode::Proxy) {
            ensure!(!options.group_role.is_empty(), "--auth {} needs --group-role, or nobody has a role", mode.key());
        }
        ensure!(mode != AuthMode::Proxy || !options.trusted_proxy.is_empty(), "--auth proxy needs --trusted-proxy");
        let mut access = Self {
            provider: (mode == AuthMode::Oidc)
                .then(|| oidc::Provider::new(&options, &base).map(Arc::new))
                .transpose()?,
            link: options.needs_link.then(|| Arc::new(link::Link::random())),
            store: seat.store.clone(),
            default_cluster: seat.name.clone(),
            clock,
            options,
            base,
            seat,
            instance: None,
            throttle: Arc::default(),
            account_edits: Arc::default(),
            setup_code: None,
        };
        if mode == AuthMode::Local && access.stored_accounts().await?.is_empty() {
            match &access.options.admin_password_file {
                Some(path) => match access.create_first_admin("admin", &read_secret(path)?).await {
                    // Another replica was first.
                    Ok(_) | Err(AppError::Conflict(_)) => {}
                    Err(refusal) => return Err(refusal.into()),
                },
                None => access.setup_code = Some(random::token()),
            }
        }
        if matches!(mode, AuthMode::Oidc | AuthMode::Proxy)
            && !access.seat.read_only
            && let Err(error) = access.date_accounts().await
        {
            tracing::warn!("tokens of accounts from an older release do not lapse yet: {error}");
        }
        Ok(access)
    }

    pub fn seated(&self, seat: Seat, instance: Arc<Instance>) -> Self {
        Self { seat, instance: Some(instance), ..self.clone() }
    }

    /// With what each role for a team comes to in this cluster.
    fn with_teams(&self, mut grants: Vec<Grant>) -> Vec<Grant> {
        let namespaces_of =
            |team: &str| self.instance.iter().flat_map(|instance| instance.namespaces_labelled(team)).collect();
        let of_teams: Vec<_> =
            grants.iter().filter_map(|grant| grant.for_teams(&self.cluster(), namespaces_of)).collect();
        grants.extend(of_teams);
        grants
    }

    /// Someone who asked another cluster, asking this one.
    pub fn admit(&self, caller: &Caller) -> Caller {
        let caller = caller.in_cluster(&self.cluster());
        Caller { grants: self.with_teams(caller.grants.clone()), ..caller }
    }

    pub fn cluster_named(&self, name: &str) -> ClusterRef {
        ClusterRef { name: name.into(), is_default: name == self.default_cluster }
    }

    pub fn cluster(&self) -> ClusterRef {
        self.cluster_named(&self.seat.name)
    }

    /// What a cluster's links start with.
    pub fn path_of(&self, cluster: &ClusterRef) -> String {
        if cluster.is_default { self.base.clone() } else { format!("{}/clusters/{}", self.base, cluster.name) }
    }

    /// What this cluster's links start with. It is only a path where the public URL is not known.
    pub fn base_url(&self) -> String {
        format!("{}{}", self.options.origin(), self.path_of(&self.cluster()))
    }

    /// The path that creates the first admin, while there is none.
    pub fn setup_path(&self) -> Option<String> {
        self.setup_code.as_ref().map(|code| format!("{}/setup?code={code}", self.base))
    }

    pub fn has_setup_code(&self) -> bool {
        self.setup_code.is_some()
    }

    /// What stands in for sign-in, where there is none.
    pub fn link(&self) -> Option<&link::Link> {
        self.link.as_deref()
    }

    /// The first page, with the token if that is the way in.
    pub fn home_path(&self) -> String {
        let query = self.link.as_ref().map(|link| format!("?token={}", link.token));
        format!("{}/{}", self.base, query.unwrap_or_default())
    }

    /// With no sign-in there is no second person to approve.
    pub async fn policy(&self) -> AppResult<Policy> {
        let stored: Policy = self.seat.store.get("").await.map_err(internal)?.unwrap_or_default();
        Ok(Policy { self_approval: stored.self_approval || self.options.mode() == AuthMode::None, ..stored })
    }
}

#[async_trait]
impl plimsoll_changes::ApprovalPolicy for AccessService {
    async fn allows_self_approval(&self) -> AppResult<bool> {
        Ok(self.policy().await?.self_approval)
    }
}

fn require_account_manager(caller: &Caller) -> AppResult<()> {
    let refusal = "This needs the admin role in all namespaces, of the install and not only of named clusters.";
    if caller.manages_accounts() { Ok(()) } else { Err(Reason::RoleMissing.refuses(refusal)) }
}

/// A token that could make credentials would outlive its own expiry.
fn require_person(caller: &Caller) -> AppResult<()> {
    match caller.token {
        Some(_) => Err(Reason::NeedsPerson.refuses("A token cannot do this. Sign in.")),
        None => Ok(()),
    }
}

#[async_trait]
impl Access for AccessService {
    async fn viewer(&self, caller: &Caller) -> AppResult<Viewer> {
        let auth = self.options.mode();
        let read_only = self.seat.read_only;
        Ok(Viewer { caller: caller.clone(), auth, read_only, policy: self.policy().await? })
    }

    async fn set_policy(&self, caller: &Caller, policy: Policy, expected: Expected) -> AppResult<Policy> {
        input::require_everywhere(caller, Role::Admin)?;
        let revision = self.seat.store.revision::<Policy>("").await.map_err(internal)?;
        let old = self.policy().await?;
        expected.require(Some(&old), "The policy")?;
        let [before, after] = [old, policy].map(|policy| serde_json::json!(policy).to_string());
        let entry = AuditEntry { before, after, ..audit::entry(&self.clock, caller, "policy.saved", "policy") };
        self.seat.store.commit(Batch::default().swap(&policy, revision).audit(entry)).await.map_err(internal)?;
        self.policy().await
    }

    async fn accounts(&self, caller: &Caller) -> AppResult<Vec<Account>> {
        require_account_manager(caller)?;
        Ok(self.stored_accounts().await?.iter().map(|account| self.shown(account)).collect())
    }

    async fn save_account(
        &self,
        caller: &Caller,
        name: &str,
        edit: AccountEdit,
        expected: Expected,
    ) -> AppResult<Account> {
        require_account_manager(caller)?;
        if edit.password.is_some() {
            require_person(caller)?;
        }
        let _turn = self.account_edits.lock().await;
        Ok(self.shown(&self.write_account(caller, name, edit, expected).await?))
    }

    async fn delete_account(&self, caller: &Caller, name: &str) -> AppResult<()> {
        require_account_manager(caller)?;
        let _turn = self.account_edits.lock().await;
        self.remove_account(caller, name).await
    }

    async fn change_password(&self, caller: &Caller, change: PasswordChange) -> AppResult<()> {
        require_person(caller)?;
        let _turn = self.account_edits.lock().await;
        self.replace_password(caller, change).await
    }

    async fn tokens(&self, caller: &Caller) -> AppResult<Vec<Token>> {
        Ok(self.tokens_of(caller).await?.into_iter().map(|stored| stored.token).collect())
    }

    async fn issue_token(&self, caller: &Caller, request: TokenRequest) -> AppResult<IssuedToken> {
        require_person(caller)?;
        self.issue(caller, request).await
    }

    async fn revoke_token(&self, caller: &Caller, id: &str) -> AppResult<()> {
        self.revoke(caller, id).await
    }
}
