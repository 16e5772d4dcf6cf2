//! API tokens.

use plimsoll_common::{clock, input, internal, random};
use plimsoll_model::{AppError, AppResult, AuditEntry, AuthMode, Caller, IssuedToken, Reason, Token, TokenRequest};
use plimsoll_store::{Batch, Document, audit};
use serde::{Deserialize, Serialize};

use super::AccessService;

/// Tells these tokens from any that a proxy passes on, and lets secret scanners find them.
pub const PREFIX: &str = "plimsoll_";
const MOST_EACH: usize = 100;
/// Nobody tells Plimsoll that a person has left the provider. They only stop signing in.
const LAPSE_DAYS: i64 = 30;

#[derive(Serialize, Deserialize)]
pub struct StoredToken {
    provider: AuthMode,
    digest: String,
    #[serde(with = "plimsoll_store::records::TokenRecord")]
    pub token: Token,
}

impl Document for StoredToken {
    const COLLECTION: &str = "tokens";

    fn name(&self) -> String {
        self.digest.clone()
    }

    fn expires_at(&self) -> i64 {
        clock::seconds(&self.token.expires_at)
    }
}

impl AccessService {
    fn is_usable(&self, stored: &StoredToken) -> bool {
        stored.provider == self.options.mode() && stored.expires_at() > self.clock.now()
    }

    pub(super) async fn stored_tokens(&self) -> AppResult<Vec<StoredToken>> {
        Ok(self.store.all().await.map_err(internal)?.into_iter().filter(|stored| self.is_usable(stored)).collect())
    }

    /// The caller's own, or for an admin everyone's.
    pub(super) async fn tokens_of(&self, caller: &Caller) -> AppResult<Vec<StoredToken>> {
        let mut tokens = self.stored_tokens().await?;
        tokens.retain(|stored| stored.token.owner == caller.name || caller.manages_accounts());
        tokens.sort_by(|a, b| b.token.created_at.cmp(&a.token.created_at));
        Ok(tokens)
    }

    pub async fn bearer(&self, secret: &str) -> AppResult<Caller> {
        let refused = || AppError::Unauthenticated("This token is unknown, expired or revoked.".into());
        let stored = self.store.get(&random::digest(secret)).await.map_err(internal)?;
        let StoredToken { token, .. } = stored.filter(|stored| self.is_usable(stored)).ok_or_else(refused)?;
        let account = self.account(&token.owner).await?.ok_or_else(refused)?;
        if account.seen_at.is_some_and(|seen| self.clock.now() - seen > LAPSE_DAYS * 86_400) {
            return Err(AppError::Unauthenticated(format!(
                "This token's owner has not signed in for {LAPSE_DAYS} days. It works again once they do."
            )));
        }
        let owner = self.caller_of(&account);
        let most = self.with_teams(vec![token.grant]);
        let pairs = owner.grants.iter().flat_map(|own| most.iter().map(move |most| (own, most)));
        let grants = pairs.filter_map(|(own, most)| own.within(most, &self.default_cluster)).collect();
        Ok(Caller { grants, token: Some(token.name), ..owner })
    }

    pub(super) async fn issue(&self, caller: &Caller, request: TokenRequest) -> AppResult<IssuedToken> {
        if self.options.mode() == AuthMode::None {
            return Err(AppError::Conflict(
                "Tokens belong to accounts. With --auth none, the API needs no token; with no --auth, it takes \
                     the link's."
                    .into(),
            ));
        }
        let name =
            input::title(Some(&request.name))?.ok_or_else(|| AppError::Invalid("A token needs a name.".into()))?;
        let reach = caller.grants.iter().filter_map(|grant| grant.within(&request.grant, &self.default_cluster));
        if !reach.into_iter().any(|grant| grant.role == request.grant.role) {
            return Err(Reason::RoleMissing.refuses(format!("You do not hold {} yourself.", request.grant)));
        }
        if self.stored_tokens().await?.iter().filter(|stored| stored.token.owner == caller.name).count() >= MOST_EACH {
            return Err(AppError::Conflict(format!("You have {MOST_EACH} tokens. Revoke one first.")));
        }
        let secret = format!("{PREFIX}{}", random::token());
        let token = Token {
            id: random::token()[..12].to_owned(),
            name,
            owner: caller.name.clone(),
            grant: request.grant,
            created_at: self.clock.moment(),
            expires_at: self.clock.after(input::lifetime(request.days)?),
        };
        let after = format!("{} until {}", token.grant, token.expires_at);
        let entry = AuditEntry { after, ..audit::entry(&self.clock, caller, "token.issued", &token.name) };
        let stored = StoredToken { provider: self.options.mode(), digest: random::digest(&secret), token };
        self.store.commit(Batch::default().put(&stored).audit(entry)).await.map_err(internal)?;
        Ok(IssuedToken { token: stored.token, secret })
    }

    pub(super) async fn revoke(&self, caller: &Caller, id: &str) -> AppResult<()> {
        let found = self.tokens_of(caller).await?.into_iter().find(|stored| stored.token.id == id);
        let StoredToken { digest, token, .. } =
            found.ok_or_else(|| AppError::NotFound("There is no such token.".into()))?;
        let entry = audit::entry(&self.clock, caller, "token.revoked", format!("{} of {}", token.name, token.owner));
        let mut batch = Batch::default();
        self.store.commit(batch.delete::<StoredToken>(&digest).audit(entry)).await.map(drop).map_err(internal)
    }
}
