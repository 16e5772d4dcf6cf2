//! The test cluster: real etcd, API server, scheduler, controller-manager, Prometheus, VictoriaMetrics, PostgreSQL and
//! Gitea, all on loopback. The kubelet, VPA, metrics-server, mig-manager, Trino, GitHub, GitLab and an OpenID provider
//! are stand-ins. A missing program is a panic, never a skip.

mod api_proxy;
mod cluster;
mod definitions;
mod forges;
mod gateway;
mod gitea;
pub mod gitops;
mod history;
mod jvm;
pub mod kruize_samples;
mod kubelet;
mod lossy_proxy;
mod metrics_store;
pub mod mig;
mod openid;
mod pod_metrics;
mod postgres;
mod process;
mod receiver;
pub mod shop;
pub mod staging;
mod trino;
mod vpa;
pub mod witnesses;

pub use api_proxy::{ApiProxy, Fault};
pub use cluster::{Cluster, User};
pub use definitions::{custom_kind, definition};
pub use forges::Forges;
pub use gateway::{Call, Gateway, Reply};
pub use gitea::Gitea;
pub use history::{History, PodHistory, Series};
pub use jvm::Jvm;
pub use lossy_proxy::LossyProxy;
pub use metrics_store::MetricsStore;
pub use openid::OpenIdProvider;
pub use pod_metrics::{HpaController, Script};
pub use postgres::Postgres;
pub use process::{Background, PATIENCE, Process, eventually, free_port, poll, run};
pub use receiver::Receiver;
pub use trino::Trino;
pub use vpa::{Disruptions, Vpa};
