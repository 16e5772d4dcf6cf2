//! Tests of the `plimsoll` binary against the real services of `end2end/`.

mod access;
mod autoscaling;
mod backends;
mod bulk;
mod changes;
mod client;
mod collection;
mod diagnostics;
mod drains;
mod executor;
mod git_export;
mod kruize;
mod labels;
mod nodes;
mod pilot;
mod quotas;
mod routes;
mod scan;
mod server;
mod shared_data;
mod snapshot;
mod store;
mod support;
mod team;
mod yard;
