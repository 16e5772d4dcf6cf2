//! People from an OpenID provider. They are known by issuer and subject, since an address may change or pass on.

use plimsoll_common::{input, internal, random};
use plimsoll_model::{AppError, AppResult};
use plimsoll_store::{Batch, Document};
use serde::{Deserialize, Serialize};

use super::AccessService;
use super::accounts::StoredAccount;
use super::oidc::Person;

/// Outlives its account, so that the name stays this person's and nobody else's.
#[derive(Serialize, Deserialize)]
struct Binding {
    subject: String,
    account: String,
}

impl Document for Binding {
    const COLLECTION: &str = "oidc-subjects";

    fn name(&self) -> String {
        self.subject.clone()
    }
}

impl AccessService {
    /// The person's account, with the groups that they have now.
    pub async fn recognise_person(&self, person: &Person) -> AppResult<StoredAccount> {
        let subject = format!("{} {}", person.issuer, person.subject);
        let mut batch = Batch::default();
        let bound = self.store.get::<Binding>(&subject).await.map_err(internal)?;
        let is_new = bound.is_none();
        let name = match bound {
            Some(binding) => binding.account,
            None => self.unbound_name(&input::text("user name", &person.name, 200)?).await?,
        };
        let stored = self.stored_account(&name).await?;
        if is_new {
            batch.insert(&Binding { subject: subject.clone(), account: name.clone() });
            if stored.is_none() {
                self.disown(&name).await?;
            }
        }
        let (mut account, revision) =
            stored.map_or_else(|| (self.blank(&name), 0), |stored| (stored.value, stored.revision));
        match &account.subject {
            // An account of 0.1.0 is bound now. Whoever else had that address keeps no session.
            None => account.stamp = random::token(),
            Some(other) if *other != subject => return Err(raced()),
            Some(_) => {}
        }
        account.subject = Some(subject);
        account.groups = person.groups.clone().unwrap_or_default();
        account.seen_at = Some(self.clock.now());
        if is_new {
            batch.swap(&account, revision)
        } else {
            batch.put(&account)
        };
        match self.store.commit(&batch).await.map_err(internal) {
            Err(AppError::Conflict(_)) => Err(raced()),
            outcome => outcome.map(|()| account),
        }
    }

    /// `wanted`, or that with a number if another subject has it.
    async fn unbound_name(&self, wanted: &str) -> AppResult<String> {
        let bindings = self.store.all::<Binding>().await.map_err(internal)?;
        let is_free = |name: &String| {
            name != plimsoll_common::SYSTEM_NAME && bindings.iter().all(|binding| binding.account != *name)
        };
        let numbered = (2..).map(|number| format!("{wanted} ({number})"));
        Ok([wanted.to_owned()].into_iter().chain(numbered).find(is_free).expect("numbers do not run out"))
    }
}

fn raced() -> AppError {
    AppError::Conflict("Another sign-in took this name at the same moment. Try again.".into())
}
