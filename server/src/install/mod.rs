//! An install: one sign-in and one database for any number of clusters. docs/clusters.md describes it.

mod answers;
mod asking;
mod default_cluster;
mod keeping;
mod placement;
mod routing;
mod sharing;

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use axum::Router;
pub use default_cluster::choose_default;
pub use keeping::{Entry, Keeper, Roster};
use plimsoll_features::access::AccessService;
use plimsoll_model::{AppError, AppResult};
use sharing::Replica;
pub use sharing::Sharing;

use crate::dashboard::Dashboard;
use crate::http;
use crate::http_options::HttpOptions;

const START_PATIENCE: Duration = Duration::from_secs(3);

/// A cluster that this process holds.
#[derive(Clone)]
struct Runtime {
    dashboard: Arc<Dashboard>,
    routes: Router,
    /// The default cluster's routes without a prefix.
    unprefixed: Option<Router>,
    /// Why it could not be started, and so has only its pages.
    failure: Option<String>,
}

impl Runtime {
    fn new(dashboard: Arc<Dashboard>, failure: Option<String>) -> Self {
        let cluster = dashboard.access.cluster();
        let base = &dashboard.access.base;
        let routes = |base: &str| http::router(dashboard.clone(), base).with_state(());
        Self {
            routes: routes(&format!("{base}/clusters/{}", cluster.name)),
            unprefixed: cluster.is_default.then(|| routes(base)),
            dashboard,
            failure,
        }
    }
}

#[derive(Default)]
struct Members {
    /// In the file's order.
    names: Vec<String>,
    held: BTreeMap<String, Runtime>,
    /// The other replicas that are alive.
    peers: Vec<Replica>,
    /// Why the file is not followed.
    problem: Option<String>,
}

enum Holder {
    Here(Runtime),
    Peer(Replica),
}

pub struct Install {
    pub access: Arc<AccessService>,
    http: HttpOptions,
    members: RwLock<Members>,
    sharing: Option<Sharing>,
}

impl Install {
    /// It has no clusters until its [`Keeper`] has read them.
    pub fn new(access: AccessService, http: HttpOptions, sharing: Option<Sharing>) -> Arc<Self> {
        Arc::new(Self { access: Arc::new(access), http, members: RwLock::default(), sharing })
    }

    pub fn of_one(dashboard: &Arc<Dashboard>) -> Arc<Self> {
        let install = Self::new((*dashboard.access).clone(), dashboard.http.clone(), None);
        let name = dashboard.access.cluster().name;
        let held = [(name.clone(), Runtime::new(dashboard.clone(), None))].into();
        *install.members_mut() = Members { names: vec![name], held, ..Members::default() };
        install
    }

    /// Gives the clusters a moment to start, so that the first requests find them.
    pub async fn settle(&self) {
        let names = self.members().names.clone();
        let all_started = async {
            while names.iter().any(|name| self.holder_of(name).is_err()) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        _ = tokio::time::timeout(START_PATIENCE, all_started).await;
    }

    fn members(&self) -> RwLockReadGuard<'_, Members> {
        self.members.read().expect("no holder panics")
    }

    fn members_mut(&self) -> RwLockWriteGuard<'_, Members> {
        self.members.write().expect("no holder panics")
    }

    fn holder_of(&self, name: &str) -> AppResult<Holder> {
        let members = self.members();
        let peer = || members.peers.iter().find(|peer| peer.holds.contains(name)).cloned().map(Holder::Peer);
        match members.held.get(name).cloned().map(Holder::Here).or_else(peer) {
            _ if !members.names.iter().any(|known| known == name) => Err(no_such_cluster()),
            Some(holder) => Ok(holder),
            None => Err(AppError::Loading("This cluster is starting. Try again in a moment.".into())),
        }
    }
}

fn no_such_cluster() -> AppError {
    AppError::NotFound("There is no such cluster.".into())
}
