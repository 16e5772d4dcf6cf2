//! Tests of the `plimsoll` binary against the real services of `end2end/`.

mod access;
mod backends;
mod changes;
mod client;
mod collection;
mod diagnostics;
mod executor;
mod git_export;
mod labels;
mod routes;
mod scan;
mod server;
mod shared_data;
mod snapshot;
mod store;
mod support;
mod team;
