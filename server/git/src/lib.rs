//! Puts values into the manifests, overlays and Helm values of a Git work tree. Each edit is made on a copy and proved
//! by rendering it. docs/git.md states the rules.

pub mod checkout;
mod editor;
pub mod forge;
mod helm;
mod kustomization;
mod manifests;
mod objects;
mod patching;
pub mod place;
mod programs;
mod survey;
#[cfg(test)]
mod tests;
mod wish;
mod work_tree;
pub mod yaml;

pub use editor::{EditOptions, Edited, Outcome, Report, edit};
pub use wish::{LiveRelease, Part, Setting, Wish};
pub use work_tree::joined;
