//! Tests of the `plimsoll` binary against the real services of `end2end/`.

mod backends;
mod collection;
mod diagnostics;
mod labels;
mod scan;
mod server;
mod shared_data;
mod snapshot;
mod store;
mod support;
