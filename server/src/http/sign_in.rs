//! The pages that stand outside the dashboard: signing in and out, the first admin, and a new token's secret.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use plimsoll_app::door::Door;
use plimsoll_common::{internal, with_causes};
use plimsoll_features::access::AccessService;
use plimsoll_features::access::oidc::{self, Attempt};
use plimsoll_model::services::Access;
use plimsoll_model::{AppError, AuthMode, Caller, TokenRequest};
use serde::Deserialize;
use tower_sessions::Session;

use super::door;

const ATTEMPT: &str = "oidc-attempt";

type WithAccess = State<Arc<AccessService>>;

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
    namespace: String,
    days: String,
}

pub fn public(access: Arc<AccessService>) -> Router {
    Router::new()
        .route("/sign-in", get(sign_in_page).post(sign_in))
        .route("/sign-out", post(sign_out))
        .route("/setup", get(setup_page).post(setup))
        .route("/auth/start", get(start))
        .route(oidc::CALLBACK, get(callback))
        .with_state(access)
}

pub fn signed_in(access: Arc<AccessService>) -> Router {
    Router::new().route("/account/tokens", post(issue_token)).with_state(access)
}

fn sign_in_form(access: &AccessService, fields: Fields, error: Option<AppError>) -> Response {
    let needs_setup = access.has_setup_code();
    let page = Door::SignIn { mode: access.options.mode(), name: fields.name, next: fields.next, needs_setup };
    door(&access.base, page, error)
}

fn failure(access: &AccessService, error: AppError) -> Response {
    door(&access.base, Door::Failure("That did not work"), Some(error))
}

async fn sign_in_page(
    State(access): WithAccess,
    caller: Option<Extension<Caller>>,
    Query(fields): Query<Fields>,
) -> Response {
    if caller.is_some() { access.onward(&fields.next) } else { sign_in_form(&access, fields, None) }
}

async fn sign_in(
    State(access): WithAccess,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    session: Session,
    Form(fields): Form<Fields>,
) -> Response {
    let attempt = async {
        if access.options.mode() != AuthMode::Local {
            return Err(AppError::Forbidden("Passwords are not used here.".into()));
        }
        let from = access.client_address(peer.ip(), &headers);
        access.sign_in(&session, &access.check_password(&fields.name, &fields.password, Some(from)).await?).await
    };
    match attempt.await {
        Ok(()) => access.onward(&fields.next),
        Err(error) => sign_in_form(&access, fields, Some(error)),
    }
}

async fn sign_out(State(access): WithAccess, session: Session) -> Response {
    match session.flush().await {
        Ok(()) => Redirect::to(&format!("{}/sign-in", access.base)).into_response(),
        Err(error) => failure(&access, internal(error)),
    }
}

async fn setup_page(State(access): WithAccess, Query(Fields { code, name, .. }): Query<Fields>) -> Response {
    match access.check_setup_code(&code).await {
        Ok(()) => door(&access.base, Door::Setup { code, name }, None),
        Err(error) => failure(&access, error),
    }
}

async fn setup(State(access): WithAccess, session: Session, Form(fields): Form<Fields>) -> Response {
    let attempt = async {
        access.check_setup_code(&fields.code).await?;
        access.sign_in(&session, &access.create_first_admin(&fields.name, &fields.password).await?).await
    };
    match attempt.await {
        Ok(()) => access.onward(""),
        Err(error) => door(&access.base, Door::Setup { code: fields.code, name: fields.name }, Some(error)),
    }
}

fn provider_error(error: anyhow::Error) -> AppError {
    AppError::Unauthenticated(format!("Single sign-on failed: {}.", with_causes(error.as_ref())))
}

async fn start(State(access): WithAccess, session: Session, Query(fields): Query<Fields>) -> Response {
    let attempt = async {
        let (url, attempt) = access.provider()?.begin(fields.next).await.map_err(provider_error)?;
        session.insert(ATTEMPT, attempt).await.map_err(internal)?;
        Ok(Redirect::to(&url).into_response())
    };
    attempt.await.unwrap_or_else(|error| failure(&access, error))
}

/// A failure ends on a page that explains it, never in another round of redirects.
async fn callback(State(access): WithAccess, session: Session, Query(fields): Query<Fields>) -> Response {
    let attempt = async {
        let provider = access.provider()?;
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
        let account = access.recognise_person(&person).await?;
        if access.caller_of(&account).grants.is_empty() {
            let why = match &person.groups {
                None => format!(
                    "the provider sent no {} claim, so you have no role here. An admin checks --oidc-groups-claim and \
                     --oidc-scope.",
                    access.options.oidc_groups_claim
                ),
                Some(groups) => format!(
                    "none of your groups ({}) has a role here. An admin gives one with --group-role.",
                    if groups.is_empty() { "none".into() } else { groups.join(", ") }
                ),
            };
            access.audit_failed_sign_in(&account.name, "None of their groups has a role".into()).await?;
            return Err(AppError::Forbidden(format!("You are {}, and {why}", account.name)));
        }
        access.sign_in(&session, &account).await?;
        Ok(access.onward(&next))
    };
    attempt.await.unwrap_or_else(|error| failure(&access, error))
}

async fn issue_token(
    State(access): WithAccess,
    Extension(caller): Extension<Caller>,
    Form(fields): Form<Fields>,
) -> Response {
    let attempt = async {
        let scope = if fields.namespace.is_empty() { String::new() } else { format!(":{}", fields.namespace) };
        let cluster = access.cluster();
        let place = if cluster.is_default { String::new() } else { format!("@{}", cluster.name) };
        let grant = format!("{}{scope}{place}", fields.grant).parse().map_err(AppError::Invalid)?;
        let request = TokenRequest { name: fields.name, grant, days: fields.days.trim().parse().unwrap_or(0) };
        let issued = access.issue_token(&caller, request).await?;
        Ok((StatusCode::CREATED, door(&access.base, Door::Token(issued), None)).into_response())
    };
    attempt.await.unwrap_or_else(|error| failure(&access, error))
}
