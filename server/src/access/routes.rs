//! The pages that stand outside the dashboard: signing in and out, the first admin, and a new token's secret.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use plimsoll_app::door::Door;
use plimsoll_app::services::Access;
use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{AuthMode, Caller, TokenRequest};
use serde::Deserialize;
use tower_sessions::Session;

use super::oidc::{self, Attempt};
use super::{Gatekeeper, secrets};
use crate::http::door;
use crate::{internal, with_causes};

const ATTEMPT: &str = "oidc-attempt";

type Keeper = State<Arc<Gatekeeper>>;

/// The fields of these pages' forms and query strings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    password: String,
    next: String,
    code: String,
    state: String,
    error: String,
    error_description: String,
    grant: String,
    days: String,
}

pub fn public(gatekeeper: Arc<Gatekeeper>) -> Router {
    Router::new()
        .route("/sign-in", get(sign_in_page).post(sign_in))
        .route("/sign-out", post(sign_out))
        .route("/setup", get(setup_page).post(setup))
        .route("/auth/start", get(start))
        .route(oidc::CALLBACK, get(callback))
        .with_state(gatekeeper)
}

pub fn signed_in(gatekeeper: Arc<Gatekeeper>) -> Router {
    Router::new().route("/account/tokens", post(issue_token)).with_state(gatekeeper)
}

impl Gatekeeper {
    /// Goes to `next` only if it is a path of this site.
    pub(super) fn onward(&self, next: &str) -> Response {
        let home = format!("{}/", self.base);
        let is_own = next.starts_with(&home)
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        Redirect::to(if is_own { next } else { &home }).into_response()
    }

    fn sign_in_form(&self, fields: Fields, error: Option<AppError>) -> Response {
        let needs_setup = self.setup_code.is_some();
        let page = Door::SignIn { mode: self.options.mode(), name: fields.name, next: fields.next, needs_setup };
        door(&self.base, page, error)
    }

    fn failure(&self, error: AppError) -> Response {
        door(&self.base, Door::Failure("That did not work"), Some(error))
    }

    async fn check_setup_code(&self, code: &str) -> AppResult<()> {
        let is_right = self.setup_code.as_deref().map(secrets::digest) == Some(secrets::digest(code));
        match is_right && self.stored_accounts().await?.is_empty() {
            true => Ok(()),
            false => Err(AppError::Forbidden("This set-up link is used up, or from an earlier start.".into())),
        }
    }

    fn provider(&self) -> AppResult<&oidc::Provider> {
        self.provider.as_ref().ok_or_else(|| AppError::NotFound("Single sign-on is not set up.".into()))
    }
}

async fn sign_in_page(
    State(keeper): Keeper,
    caller: Option<Extension<Caller>>,
    Query(fields): Query<Fields>,
) -> Response {
    if caller.is_some() { keeper.onward(&fields.next) } else { keeper.sign_in_form(fields, None) }
}

async fn sign_in(
    State(keeper): Keeper,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    session: Session,
    Form(fields): Form<Fields>,
) -> Response {
    let attempt = async {
        if keeper.options.mode() != AuthMode::Local {
            return Err(AppError::Forbidden("Passwords are not used here.".into()));
        }
        let from = keeper.client_address(peer.ip(), &headers);
        keeper.sign_in(&session, &keeper.check_password(&fields.name, &fields.password, Some(from)).await?).await
    };
    match attempt.await {
        Ok(()) => keeper.onward(&fields.next),
        Err(error) => keeper.sign_in_form(fields, Some(error)),
    }
}

async fn sign_out(State(keeper): Keeper, session: Session) -> Response {
    match session.flush().await {
        Ok(()) => Redirect::to(&format!("{}/sign-in", keeper.base)).into_response(),
        Err(error) => keeper.failure(internal(error)),
    }
}

async fn setup_page(State(keeper): Keeper, Query(Fields { code, name, .. }): Query<Fields>) -> Response {
    match keeper.check_setup_code(&code).await {
        Ok(()) => door(&keeper.base, Door::Setup { code, name }, None),
        Err(error) => keeper.failure(error),
    }
}

async fn setup(State(keeper): Keeper, session: Session, Form(fields): Form<Fields>) -> Response {
    let attempt = async {
        keeper.check_setup_code(&fields.code).await?;
        keeper.sign_in(&session, &keeper.create_first_admin(&fields.name, &fields.password).await?).await
    };
    match attempt.await {
        Ok(()) => keeper.onward(""),
        Err(error) => door(&keeper.base, Door::Setup { code: fields.code, name: fields.name }, Some(error)),
    }
}

fn provider_error(error: anyhow::Error) -> AppError {
    AppError::Unauthenticated(format!("Single sign-on failed: {}.", with_causes(error.as_ref())))
}

async fn start(State(keeper): Keeper, session: Session, Query(fields): Query<Fields>) -> Response {
    let attempt = async {
        let (url, attempt) = keeper.provider()?.begin(fields.next).await.map_err(provider_error)?;
        session.insert(ATTEMPT, attempt).await.map_err(internal)?;
        Ok(Redirect::to(&url).into_response())
    };
    attempt.await.unwrap_or_else(|error| keeper.failure(error))
}

/// A failure ends on a page that explains it, never in another round of redirects.
async fn callback(State(keeper): Keeper, session: Session, Query(fields): Query<Fields>) -> Response {
    let attempt = async {
        let provider = keeper.provider()?;
        let attempt = session.remove::<Attempt>(ATTEMPT).await.map_err(internal)?.ok_or_else(|| {
            let causes =
                "It took over 15 minutes, cookies are blocked, or it began at another address than --public-url.";
            AppError::Unauthenticated(format!("This browser has no sign-in under way. {causes}"))
        })?;
        if !fields.error.is_empty() {
            return Err(provider_error(anyhow::anyhow!(
                "the provider said {} {}",
                fields.error,
                fields.error_description
            )));
        }
        let next = attempt.next.clone();
        let person = provider.finish(attempt, &fields.state, fields.code).await.map_err(provider_error)?;
        let account = keeper.recognise_person(&person).await?;
        if keeper.caller_of(&account).grants.is_empty() {
            let why = match &person.groups {
                None => format!(
                    "the provider sent no {} claim, so you have no role here. An admin checks --oidc-groups-claim and --oidc-scope.",
                    keeper.options.oidc_groups_claim
                ),
                Some(groups) => format!(
                    "none of your groups ({}) has a role here. An admin gives one with --group-role.",
                    if groups.is_empty() { "none".into() } else { groups.join(", ") }
                ),
            };
            return Err(AppError::Forbidden(format!("You are {}, and {why}", account.name)));
        }
        keeper.sign_in(&session, &account).await?;
        Ok(keeper.onward(&next))
    };
    attempt.await.unwrap_or_else(|error| keeper.failure(error))
}

async fn issue_token(
    State(keeper): Keeper,
    Extension(caller): Extension<Caller>,
    Form(fields): Form<Fields>,
) -> Response {
    let attempt = async {
        let grant = fields.grant.parse().map_err(AppError::Invalid)?;
        let request = TokenRequest { name: fields.name, grant, days: fields.days.trim().parse().unwrap_or(0) };
        let issued = keeper.issue_token(&caller, request).await?;
        Ok((StatusCode::CREATED, door(&keeper.base, Door::Token(issued), None)).into_response())
    };
    attempt.await.unwrap_or_else(|error| keeper.failure(error))
}
