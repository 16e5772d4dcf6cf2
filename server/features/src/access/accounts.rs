//! Local accounts, and the record of people who sign in elsewhere.

use std::net::IpAddr;

use plimsoll_common::{input, internal, random};
use plimsoll_model::{
    Account, AccountEdit, AppError, AppResult, AuditEntry, AuthMode, Caller, Expected, Grant, Moment, PasswordChange,
    Reason, Role,
};
use plimsoll_store::{Batch, Document, Stored, audit};
use serde::{Deserialize, Serialize};

use super::tokens::StoredToken;
use super::{AccessService, secrets};

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredAccount {
    /// A name under one way of signing in says nothing about the same name under another.
    pub provider: AuthMode,
    pub name: String,
    pub created_at: Moment,
    pub password_hash: Option<String>,
    /// A local account's own. The others' follow from their groups.
    pub grants: Vec<Grant>,
    pub groups: Vec<String>,
    /// Sessions carry this, and end when it is replaced.
    pub stamp: String,
    /// When a provider or a proxy last vouched for this person, in Unix seconds. Local accounts have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_at: Option<i64>,
    /// An OpenID provider's issuer and subject. An account of 0.1.0 has none until its next sign-in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Document for StoredAccount {
    const COLLECTION: &str = "accounts";

    fn name(&self) -> String {
        key(self.provider, &self.name)
    }
}

fn key(provider: AuthMode, name: &str) -> String {
    format!("{}/{name}", provider.key())
}

fn local_name(text: &str) -> AppResult<String> {
    let name = text.trim().to_lowercase();
    let is_plain =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "._-@+".contains(c));
    if !is_plain || name.len() > 100 || name == plimsoll_common::SYSTEM_NAME {
        let rule = "up to 100 letters, digits and . _ - @ +, and not \"plimsoll\"";
        return Err(AppError::invalid("name", format!("An account's name is {rule}.")));
    }
    Ok(name)
}

impl AccessService {
    pub(super) async fn account(&self, name: &str) -> AppResult<Option<StoredAccount>> {
        self.store.get(&key(self.options.mode(), name)).await.map_err(internal)
    }

    pub(super) async fn stored_account(&self, name: &str) -> AppResult<Option<Stored<StoredAccount>>> {
        self.store.stored(&key(self.options.mode(), name)).await.map_err(internal)
    }

    pub(super) async fn stored_accounts(&self) -> AppResult<Vec<StoredAccount>> {
        let all = self.store.all::<StoredAccount>().await.map_err(internal)?;
        // With no account at all, whoever comes first may set up an admin.
        if all.is_empty() && !self.store.damage.rows(<StoredAccount as Document>::COLLECTION).is_empty() {
            return Err(internal(anyhow::anyhow!("every stored account is damaged")));
        }
        Ok(all.into_iter().filter(|account| account.provider == self.options.mode()).collect())
    }

    fn granted(&self, account: &StoredAccount) -> Vec<plimsoll_model::Grant> {
        match account.provider {
            AuthMode::Local => account.grants.clone(),
            _ => self.options.grants_of(&account.groups),
        }
    }

    pub fn caller_of(&self, account: &StoredAccount) -> Caller {
        let grants = self.with_teams(self.granted(account));
        Caller { name: account.name.clone(), grants, token: None, cluster: Some(self.cluster()) }
    }

    pub(super) fn shown(&self, account: &StoredAccount) -> Account {
        Account { name: account.name.clone(), grants: self.granted(account), created_at: account.created_at.clone() }
    }

    pub(super) fn blank(&self, name: &str) -> StoredAccount {
        StoredAccount {
            provider: self.options.mode(),
            name: name.into(),
            created_at: self.clock.moment(),
            password_hash: None,
            grants: Vec::new(),
            groups: Vec::new(),
            stamp: random::token(),
            seen_at: None,
            subject: None,
        }
    }

    /// Notes the groups that a proxy reports, which this person's tokens then follow too.
    pub(super) async fn recognise(&self, name: &str, groups: Vec<String>) -> AppResult<StoredAccount> {
        let name = input::text("user name", name, 200)?;
        let known = self.account(&name).await?;
        if known.is_none() {
            self.disown(&name).await?;
        }
        let now = self.clock.now();
        // A proxy vouches with every request, which must not each be a write.
        let is_current = known.as_ref().is_some_and(|stored_account| {
            stored_account.groups == groups && stored_account.seen_at.is_some_and(|seen| now - seen < 3600)
        });
        let account = StoredAccount { groups, seen_at: Some(now), ..known.unwrap_or_else(|| self.blank(&name)) };
        if !is_current {
            self.store.commit(Batch::default().put(&account)).await.map_err(internal)?;
        }
        Ok(account)
    }

    /// Older releases noted no sign-in. Counting from now keeps an upgrade from ending their tokens at once.
    pub(super) async fn date_accounts(&self) -> AppResult<()> {
        for account in self.stored_accounts().await?.into_iter().filter(|account| account.seen_at.is_none()) {
            let dated = StoredAccount { seen_at: Some(self.clock.now()), ..account };
            self.store.commit(Batch::default().put(&dated)).await.map_err(internal)?;
        }
        Ok(())
    }

    pub async fn check_password(&self, name: &str, password: &str, from: Option<IpAddr>) -> AppResult<StoredAccount> {
        let wrong = || AppError::Unauthenticated("The name or the password is wrong.".into());
        let name = local_name(name).map_err(|_| wrong())?;
        self.throttle.admit(&name, from, self.clock.now())?;
        let account = self.account(&name).await?;
        let is_right = secrets::is_password(
            password,
            account.as_ref().and_then(|stored_account| stored_account.password_hash.as_deref()),
        )
        .await;
        match account {
            Some(account) if is_right => {
                self.throttle.refund(&name, from);
                Ok(account)
            }
            // A name that nobody has may be a password in the wrong field.
            _ => {
                let (who, why) = account.map_or(("(unknown)", "No such account"), |_| (&name, "Wrong password"));
                let place = from.map(|address| format!(", from {address}")).unwrap_or_default();
                self.audit_failed_sign_in(who, format!("{why}{place}")).await?;
                Err(wrong())
            }
        }
    }

    pub async fn audit_failed_sign_in(&self, name: &str, why: String) -> AppResult<()> {
        let nobody = Caller { grants: Vec::new(), ..Caller::admin(name) };
        let entry = AuditEntry { after: why, ..audit::entry(&self.clock, &nobody, "account.sign-in-failed", name) };
        self.store.commit(Batch::default().audit(entry)).await.map_err(internal)
    }

    pub async fn create_first_admin(&self, name: &str, password: &str) -> AppResult<StoredAccount> {
        let _turn = self.account_edits.lock().await;
        if !self.stored_accounts().await?.is_empty() {
            return Err(AppError::Conflict("The first admin exists already.".into()));
        }
        let clusters = Vec::from_iter(self.options.is_fleet.then(|| "*".into()));
        let edit = AccountEdit {
            grants: vec![Grant { clusters, ..Grant::everywhere(Role::Admin) }],
            password: Some(password.into()),
        };
        self.write_account(&Caller::admin(plimsoll_common::SYSTEM_NAME), name, edit, Expected::Anything).await
    }

    pub(super) async fn write_account(
        &self,
        caller: &Caller,
        name: &str,
        edit: AccountEdit,
        expected: Expected,
    ) -> AppResult<StoredAccount> {
        if self.options.mode() != AuthMode::Local {
            return Err(AppError::Conflict("Accounts are made here only with --auth local.".into()));
        }
        let name = local_name(name)?;
        if edit.grants.is_empty() || edit.grants.iter().map(|grant| grant.namespaces.len()).sum::<usize>() > 200 {
            return Err(AppError::Invalid(
                "An account needs a role, such as viewer, in at most 200 namespaces.".into(),
            ));
        }
        let revision = self.store.revision::<StoredAccount>(&self.blank(&name).name()).await.map_err(internal)?;
        let old = self.account(&name).await?;
        expected.require(old.as_ref().map(|old| self.shown(old)).as_ref(), &format!("The account {name}"))?;
        let before = old.as_ref().map(|old| Grant::write_list(&old.grants)).unwrap_or_default();
        let is_new = old.is_none();
        let mut after = Grant::write_list(&edit.grants);
        let mut account = StoredAccount { grants: edit.grants, ..old.unwrap_or_else(|| self.blank(&name)) };
        if edit.password.is_some() || account.password_hash.is_none() {
            let hash = secrets::hash_password(&edit.password.unwrap_or_default()).await;
            account.password_hash = Some(hash.map_err(|error| error.at("password"))?);
            account.stamp = random::token();
            after += ", with a new password";
        }
        if !self.caller_of(&account).manages_accounts() {
            self.ensure_another_admin(&name).await?;
        }
        if is_new {
            self.disown(&name).await?;
        }
        let entry = AuditEntry { before, after, ..audit::entry(&self.clock, caller, "account.saved", name) };
        self.store.commit(Batch::default().swap(&account, revision).audit(entry)).await.map_err(internal)?;
        Ok(account)
    }

    pub(super) async fn remove_account(&self, caller: &Caller, name: &str) -> AppResult<()> {
        let account =
            self.account(name).await?.ok_or_else(|| AppError::NotFound("There is no such account.".into()))?;
        if account.provider == AuthMode::Local {
            self.ensure_another_admin(name).await?;
        }
        let mut batch = Batch::default();
        for token in self.stored_tokens().await?.iter().filter(|stored| stored.token.owner == name) {
            batch.delete::<StoredToken>(&token.name());
        }
        let before = Grant::write_list(&self.caller_of(&account).grants);
        batch.audit(AuditEntry { before, ..audit::entry(&self.clock, caller, "account.deleted", name) });
        self.store.commit(batch.delete::<StoredAccount>(&account.name())).await.map(drop).map_err(internal)
    }

    pub(super) async fn replace_password(&self, caller: &Caller, change: PasswordChange) -> AppResult<()> {
        let account = self.check_password(&caller.name, &change.current, None).await.map_err(|error| match error {
            AppError::Unauthenticated(_) => AppError::invalid("current", "The current password is wrong."),
            other => other,
        })?;
        let edit = AccountEdit { grants: account.grants, password: Some(change.new) };
        self.write_account(caller, &caller.name, edit, Expected::Anything).await.map(drop)
    }

    async fn ensure_another_admin(&self, besides: &str) -> AppResult<()> {
        let is_admin = |other: &StoredAccount| other.name != besides && self.caller_of(other).manages_accounts();
        match self.stored_accounts().await?.iter().any(is_admin) {
            true => Ok(()),
            false => Err(Reason::LastAdmin.refuses("That would leave no admin for all namespaces.")),
        }
    }
}
