//! The test cluster: real etcd, API server, scheduler, controller-manager, Prometheus, VictoriaMetrics and
//! PostgreSQL, all on loopback. The kubelet is a stand-in. A missing program is a panic, never a skip.

mod cluster;
mod gateway;
mod history;
mod kubelet;
mod metrics_store;
mod postgres;
mod process;
pub mod shop;

pub use cluster::{Cluster, User};
pub use gateway::{Call, Gateway, Reply};
pub use history::{History, PodHistory, Series};
pub use metrics_store::MetricsStore;
pub use postgres::Postgres;
pub use process::{Process, eventually, free_port, run};
